// Polls the server and fills in the page.

import { startBrowser } from "./browser.js";
import { Chart } from "./chart.js";
import {
  byId, bytes, count, definitions, duration, make, milliseconds, note, pathLink, pathText, short,
} from "./common.js";
import { showViewer, startOperator } from "./operator.js";
import { keyed, patch } from "./patch.js";
import { getJson, poll } from "./server.js";

const TONES = {
  leader: "lead", standalone: "lead", follower: "fine", observer: "fine",
  syncing: "warn", "read-only": "warn", running: "", unknown: "",
};
const badge = (state) => make("span", `badge ${TONES[state] ?? "bad"}`, state);

const charts = [
  new Chart(byId("rates"), [["reads_per_s", "reads"], ["writes_per_s", "writes"]], short, 9),
  new Chart(byId("latency"), [["read_p99_ms", "reads"], ["write_p99_ms", "writes"]],
    milliseconds, 0.09),
  new Chart(byId("fsync"), [["fsync_ms", "mean"]], milliseconds, 0.09),
  new Chart(byId("sessions"), [["sessions", "in all"], ["connections", "connected here"]], short, 9),
];

let who = location.host;

function showMode(mode, answers) {
  document.title = `Paddock · ${who} · ${mode}`;
  patch(byId("who"), who);
  patch(byId("mode"), badge(mode));
  byId("offline").hidden = answers;
  document.body.classList.toggle("stale", !answers);
}

function showFigures(figures) {
  for (const chart of charts) chart.add(figures);
  if (figures.error) {
    showMode("no answer", false);
    return;
  }
  const load = figures.reactor_load;
  if (figures.id !== undefined) who = `member ${figures.id}`;
  showMode(figures.mode, true);
  patch(byId("about"), `version ${figures.version} · up ${duration(figures.uptime_ms)}`);
  patch(byId("totals"), ...definitions([
    ["Nodes", count(figures.nodes)],
    ["Ephemerals", count(figures.ephemerals)],
    ["Data", bytes(figures.data_bytes)],
    ["Watches", count(figures.watches)],
    ["Busiest reactor", load === undefined ? "–" : `${Math.round(load * 100)}%`],
    ["Zxid", figures.zxid],
  ]));
}

// Those of the ensemble's state come with the members, so that the two panels agree.
const findings = { members: null, insights: null };

function findingRow(finding, index) {
  const tone = finding.urgent ? badge("urgent") : make("span", "badge warn", "advice");
  const row = make("details", "finding", make("summary", "", tone, make("b", "", finding.title)),
    make("p", "evidence", finding.evidence.trimEnd()), make("p", "fix", finding.fix));
  row.open = finding.urgent || index === 0;
  return keyed(finding.id, row);
}

function showFindings(source, list) {
  findings[source] = list;
  const rows = [...findings.members ?? [], ...findings.insights ?? []].map(findingRow);
  const whole = findings.members !== null && findings.insights !== null;
  const tally = rows.length === 1 ? "1 finding" : `${rows.length} findings`;
  patch(byId("verdict"), whole ? tally : "");
  patch(byId("findings"), ...(rows.length ? rows : [note(whole ? "Nothing to report." : "Checking…")]));
}

function memberRow(member) {
  const number = (n) => make("td", "number", n === undefined ? "–" : count(n));
  const name = make("div", "", make("b", "", member.address || location.hostname));
  if (member.is_self) name.append(make("span", "tag", "this server"));
  if (member.draining) name.append(make("span", "tag", "draining"));
  const version = member.version?.replace(/^.*-paddock-|^/, (ours) => (ours ? "Paddock " : "ZooKeeper "));
  return keyed(member.id, make("tr", "",
    make("td", "", make("div", "member",
      make("span", "id", member.id), make("div", "", name, make("small", "", version ?? "")))),
    make("td", "", badge(member.state)),
    make("td", "code", member.zxid ?? "–"),
    number(member.lag),
    number(member.connections)));
}

function showMembers({ error, members, findings: list }) {
  byId("ensemble").classList.toggle("overdue", Boolean(error));
  if (error) {
    patch(byId("quorum"), "not known now");
    return;
  }
  const tally = (...tones) => members.filter(({ state }) => tones.includes(TONES[state])).length;
  const [serving, unsure] = [tally("lead", "fine"), tally("")];
  const down = members.length - serving - unsure;
  patch(byId("quorum"), unsure === 0 ? `${serving} of ${members.length} serving`
    : `${serving} serving, ${down ? `${down} not, ` : ""}${unsure} that only the leader can judge`);
  byId("unsure").hidden = unsure === 0;
  patch(byId("members"), ...members.map(memberRow));
  showFindings("members", list);
}

function showRanking(id, insights, format, whenEmpty) {
  const places = insights[id] ?? [];
  const leftOut = insights.left_out?.[id];
  const most = Math.max(places[0]?.value ?? 0, Number(leftOut ?? 0), 1);
  const parts = (name, value, tag) => {
    const bar = make("span", "bar");
    bar.style.width = `${(100 * value) / most}%`;
    return [bar, name, ...(tag ? [make("span", "tag", tag)] : []), make("b", "", format(value))];
  };
  const rows = places.map(({ path, value, remark }) =>
    pathLink(path, "place", ...parts(make("span", "name", ...pathText(path)), value, remark)));
  if (leftOut === true) {
    rows.push(note("Nodes that you may not read are left out."));
  } else if (leftOut > 0) {
    const label = make("span", "rest", "Protected or absent nodes, which only operators see");
    const below = places.findIndex(({ value }) => value < leftOut);
    rows.splice(below < 0 ? rows.length : below, 0, make("div", "place", ...parts(label, leftOut)));
  }
  patch(byId(id), ...(rows.length ? rows : [note(insights.hidden ?? whenEmpty)]));
}

function showRankings(insights) {
  showRanking("hottest", insights, short, "Too few requests to sample.");
  showRanking("largest", insights, bytes, "No node has data.");
  showRanking("watched", insights, count, "No watches.");
}

function showInsights(insights) {
  document.body.classList.toggle("stale-insights", Boolean(insights.error));
  if (insights.error) return;
  showViewer(insights.viewer);
  showRankings(insights);
  showFindings("insights", insights.findings);
}

// A server that is frozen or cut off does not refuse, so only time tells.
function follow(name, show, intervalMs, patienceMs, waitMs) {
  poll(() => getJson(name, waitMs), show, intervalMs,
    { patienceMs, onOverdue: () => show({ error: "late" }) });
}

addEventListener("identitychange", () => {
  showRankings({ hidden: "Loading…" });
  showFindings("insights", null);
});
startOperator();
follow("figures", showFigures, 1000, 3000, 10000);
follow("members", showMembers, 1500, 8000, 20000);
follow("insights", showInsights, 2500, 15000, 60000);
startBrowser();
