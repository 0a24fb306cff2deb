// Polls the server and fills in the page.

import { startBrowser } from "./browser.js";
import { Chart } from "./chart.js";
import {
  byId, bytes, count, definitions, duration, getJson, make, milliseconds, note, pathLink, short,
} from "./common.js";

const TONES = {
  leader: "lead", standalone: "lead", follower: "fine", observer: "fine",
  syncing: "warn", "read-only": "warn", unknown: "",
};
const badge = (state) => make("span", `badge ${TONES[state] ?? "bad"}`, state);

const charts = [
  new Chart(byId("rates"), [["reads_per_s", "reads"], ["writes_per_s", "writes"]], short, 9),
  new Chart(byId("latency"), [["read_p99_ms", "reads"], ["write_p99_ms", "writes"]],
    milliseconds, 0.09),
  new Chart(byId("fsync"), [["fsync_ms", "mean"]], milliseconds, 0.09),
  new Chart(byId("sessions"), [["sessions", "sessions"], ["connections", "connected here"]],
    short, 9),
];

function showFigures(figures) {
  const who = figures.id === undefined ? location.host : `member ${figures.id}`;
  const load = figures.reactor_load;
  document.title = `Paddock · ${who} · ${figures.mode}`;
  byId("who").textContent = who;
  byId("mode").replaceChildren(badge(figures.mode));
  byId("about").textContent = `version ${figures.version} · up ${duration(figures.uptime_ms)}`;
  byId("totals").replaceChildren(...definitions([
    ["Nodes", count(figures.nodes)],
    ["Ephemerals", count(figures.ephemerals)],
    ["Data", bytes(figures.data_bytes)],
    ["Watches", count(figures.watches)],
    ["Busiest reactor", load === undefined ? "–" : `${Math.round(load * 100)}%`],
    ["Zxid", figures.zxid],
  ]));
  for (const chart of charts) chart.add(figures);
}

function memberRow(member) {
  const number = (n) => make("td", "number", n === undefined ? "–" : count(n));
  const name = make("div", "", make("b", "", member.address || location.hostname));
  if (member.is_self) name.append(make("span", "tag", "this server"));
  const version = member.version?.replace(/^.*-paddock-|^/, (ours) => (ours ? "Paddock " : "ZooKeeper "));
  return make("tr", "",
    make("td", "", make("div", "member",
      make("span", "id", member.id), make("div", "", name, make("small", "", version ?? "")))),
    make("td", "", badge(member.state)),
    make("td", "code", member.zxid ?? "–"),
    number(member.lag),
    number(member.connections));
}

function showMembers(members) {
  const serving = members.filter(({ state }) => ["lead", "fine"].includes(TONES[state])).length;
  byId("quorum").textContent = `${serving} of ${members.length} serving`;
  byId("members").replaceChildren(...members.map(memberRow));
}

function showRanking(id, insights, format, whenEmpty) {
  const places = insights[id];
  const rows = places?.map(({ path, value }) => {
    const bar = make("span", "bar");
    bar.style.width = `${(100 * value) / Math.max(places[0].value, 1)}%`;
    return pathLink(path, "place", bar, make("span", "name", path), make("b", "", format(value)));
  });
  const excuse = insights.hidden ?? (places ? whenEmpty : "Measuring…");
  byId(id).replaceChildren(...(rows?.length ? rows : [note(excuse)]));
}

const foldedOut = new Map(); // the viewer's choices, by finding

function findingRow(finding) {
  const tone = finding.urgent ? badge("urgent") : make("span", "badge warn", "advice");
  const summary = make("summary", "", tone, make("b", "", finding.title));
  const row = make("details", "finding", summary,
    make("p", "evidence", finding.evidence.trimEnd()), make("p", "fix", finding.fix));
  row.open = foldedOut.get(finding.id) ?? false;
  summary.onclick = () => foldedOut.set(finding.id, !row.open);
  return row;
}

let shownFindings;

function showFindings(findings) {
  const text = JSON.stringify(findings);
  if (text === shownFindings) return;
  shownFindings = text;
  const rows = findings.map(findingRow);
  if (rows.length) rows[0].open = foldedOut.get(findings[0].id) ?? true;
  byId("verdict").textContent = rows.length === 1 ? "1 finding" : `${rows.length} findings`;
  byId("findings").replaceChildren(...(rows.length ? rows : [note("Nothing to report.")]));
}

function showInsights(insights) {
  showRanking("hottest", insights, short, "Too few requests to sample.");
  showRanking("largest", insights, bytes, "No node has data.");
  showRanking("watched", insights, count, "No watches.");
  showFindings(insights.findings);
}

// One request at a time, and none while nobody looks.
async function poll(name, intervalMs, show, onOutcome = () => {}) {
  for (;;) {
    if (!document.hidden) {
      const answer = await getJson(name).catch(() => null);
      if (answer) show(answer);
      onOutcome(answer !== null);
    }
    await new Promise((resolve) => setTimeout(resolve, intervalMs));
  }
}

poll("figures", 1000, showFigures, (answered) => {
  byId("offline").hidden = answered;
  document.body.classList.toggle("stale", !answered);
});
poll("members", 2000, showMembers);
poll("insights", 4000, showInsights);
startBrowser();
