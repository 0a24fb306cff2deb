// A live line chart of the last minute.

import { make } from "./common.js";
import { patch } from "./patch.js";

const WINDOW_MS = 60000;
const LONGEST_GAP_MS = 5000;
const SIZE = 100; // of the drawing, which is stretched to fit

function shape(tag, attributes) {
  const element = document.createElementNS("http://www.w3.org/2000/svg", tag);
  for (const [name, value] of Object.entries(attributes)) element.setAttribute(name, value);
  return element;
}

// A round number at or above `value` whose half is round too.
function ceiling(value) {
  const power = 10 ** Math.floor(Math.log10(value));
  return power * [1, 2, 4, 6, 8, 10].find((step) => step * power >= value * 0.999);
}

export class Chart {
  // `series` pairs a field of the figures with its label.
  constructor(card, series, format, leastTop) {
    Object.assign(this, { series, format, leastTop, points: [] });
    this.legend = make("div", "legend");
    this.axis = make("div", "axis");
    this.drawing = shape("svg", { viewBox: `0 0 ${SIZE} ${SIZE}`, preserveAspectRatio: "none" });
    const span = make("div", "span", make("span", "", "1 min ago"), make("span", "", "now"));
    card.append(this.legend, make("div", "plot", this.axis, this.drawing, span));
  }

  add(figures) {
    const now = performance.now();
    this.points = this.points.filter((point) => now - point.time <= WINDOW_MS);
    this.points.push({ time: now, figures });

    const values = this.series.flatMap(([field]) => this.points.map((p) => p.figures[field] ?? 0));
    const top = ceiling(Math.max(this.leastTop, ...values) * 1.05);
    patch(this.axis, ...[top, top / 2, 0].map((v) => make("span", "", this.format(v))));
    patch(this.legend, ...this.series.map(([field, label], index) => {
      const value = figures[field] == null ? "–" : this.format(figures[field]);
      return make("div", `series${index}`, make("b", "", value), make("span", "", label));
    }));
    this.drawing.replaceChildren(
      shape("path", { class: "grid", d: [0, SIZE / 2, SIZE].map((y) => `M0 ${y}H${SIZE}`).join("") }),
      ...this.series.flatMap(([field], index) => this.runs(field, now, top).flatMap((run) => {
        const line = "M" + run.join("L") + "h0";
        const area = `${line}V${SIZE}H${run[0][0]}Z`;
        return [shape("path", { class: `area series${index}`, d: area }),
          shape("path", { class: `line series${index}`, d: line })];
      })),
    );
  }

  // The unbroken stretches of one series, as coordinates. No figure is not the same as zero.
  runs(field, now, top) {
    const runs = [];
    let previous = -Infinity;
    for (const { time, figures } of this.points) {
      const value = figures[field];
      if (value == null) {
        previous = -Infinity;
        continue;
      }
      if (time - previous > LONGEST_GAP_MS) runs.push([]);
      runs.at(-1).push([SIZE * (1 - (now - time) / WINDOW_MS), SIZE * (1 - value / top)]);
      previous = time;
    }
    return runs;
  }
}
