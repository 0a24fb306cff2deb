// Building elements, and writing numbers. Strings only ever become text nodes.

import { keyed } from "./patch.js";

export const byId = (id) => document.getElementById(id);

export function make(tag, className, ...children) {
  const element = document.createElement(tag);
  if (className) element.className = className;
  element.append(...children);
  return element;
}

export const note = (text) => make("p", "empty", text);

export function fragmentOf(path, filter = "") {
  const query = filter && "?" + new URLSearchParams({ filter });
  return "#" + encodeURIComponent(path).replaceAll("%2F", "/") + query;
}

// A link that opens a node in the tree browser.
export function pathLink(path, className, ...children) {
  const link = make("a", className, ...children);
  link.href = fragmentOf(path);
  link.title = path;
  return keyed(path, link);
}

// A name that is URL-encoded throughout, as Dubbo's are, is shown decoded and marked as that.
// It stays as it is if it would decode to characters that cannot be seen.
export function nameText(name) {
  if (!/^[\w.~*!'()+%-]+$/.test(name) || !name.includes("%")) return name;
  try {
    const decoded = decodeURIComponent(name);
    return /[\p{C}\p{Zl}\p{Zp}]/u.test(decoded) ? name : make("span", "decoded", decoded);
  } catch {
    return name;
  }
}

export function pathText(path) {
  return path.split(/(\/)/).filter(Boolean).map(nameText);
}

export function definitions(pairs) {
  return pairs.map(([name, value]) => make("div", "", make("dt", "", name), make("dd", "", value)));
}

const rounded = new Intl.NumberFormat("en", { maximumSignificantDigits: 3 });
const compact = new Intl.NumberFormat("en", { notation: "compact", maximumSignificantDigits: 3 });

export const count = (n) => n.toLocaleString("en");
export const short = (n) => compact.format(n < 10 ? Math.round(n * 10) / 10 : Math.round(n));

export function milliseconds(ms) {
  if (ms === 0) return "0";
  if (ms < 0.9995) return rounded.format(ms * 1000) + " µs";
  return ms < 999.5 ? rounded.format(ms) + " ms" : rounded.format(ms / 1000) + " s";
}

export function bytes(n) {
  const units = ["B", "KiB", "MiB", "GiB", "TiB"];
  const power = n < 1024 ? 0 : Math.floor(Math.log2(n) / 10);
  return `${power ? rounded.format(n / 1024 ** power) : n} ${units[power]}`;
}

export function duration(ms) {
  const minutes = Math.floor(ms / 60000);
  const hours = Math.floor(minutes / 60);
  if (hours >= 24) return `${Math.floor(hours / 24)} d ${hours % 24} h`;
  if (hours >= 1) return `${hours} h ${minutes % 60} min`;
  return minutes >= 1 ? `${minutes} min` : `${Math.floor(ms / 1000)} s`;
}
