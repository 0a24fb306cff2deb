// The tree browser. The path is in the page's fragment, so links and history work.

import { byId, bytes, count, definitions, getJson, make, note, pathLink } from "./common.js";

const BYTES_PER_ROW = 16;
let latest = 0; // an answer to an earlier request is dropped

function currentPath() {
  try {
    return decodeURIComponent(location.hash.slice(1)) || "/";
  } catch {
    return location.hash.slice(1);
  }
}

function getNode(path, after = "") {
  return getJson("node?" + new URLSearchParams({ path, after }))
    .catch(() => ({ error: "The server does not answer." }));
}

function hexDump(data) {
  const hex = (n, digits) => n.toString(16).padStart(digits, "0");
  const rows = [];
  for (let at = 0; at < data.length; at += BYTES_PER_ROW) {
    const row = data.slice(at, at + BYTES_PER_ROW);
    const text = row.map((b) => (b >= 32 && b < 127 ? String.fromCharCode(b) : "·")).join("");
    const numbers = row.map((b) => hex(b, 2)).join(" ").padEnd(BYTES_PER_ROW * 3);
    rows.push(`${hex(at, 4)}  ${numbers} ${text}`);
  }
  return rows.join("\n");
}

function showTrail(path) {
  const names = path.split("/").filter(Boolean);
  byId("trail").replaceChildren(
    pathLink("/", "", "root"),
    ...names.map((name, i) => pathLink("/" + names.slice(0, i + 1).join("/"), "", name)),
  );
}

function childRow(path, child) {
  const row = pathLink(`${path === "/" ? "" : path}/${child.name}`, "child",
    make("span", "name", child.name));
  if (!child.readable) row.append(make("span", "tag", "locked"));
  if (child.ephemeral) row.append(make("span", "tag", "ephemeral"));
  if (child.child_count) row.append(make("span", "figure", count(child.child_count)));
  return row;
}

function childRows(path, node) {
  const rows = node.children.map((child) => childRow(path, child));
  if (node.more > 0) {
    const more = make("button", "more", `Show more (${count(node.more)} left)`);
    more.onclick = async () => {
      more.disabled = true;
      const page = await getNode(path, node.children.at(-1).name);
      more.replaceWith(...(page.error ? [note(page.error)] : childRows(path, page)));
    };
    rows.push(more);
  }
  return rows;
}

function details(node) {
  const time = (ms) => (ms ? new Date(ms).toLocaleString("sv") : "–");
  const facts = [
    ["Size", bytes(node.data_bytes)],
    ["Children", count(node.child_count)],
    ["Version", count(node.version)],
    ["Last zxid", node.mzxid],
    ["Created", time(node.created_ms)],
    ["Modified", time(node.modified_ms)],
  ];
  if (node.owner) facts.push(["Session", node.owner]);
  const parts = [make("dl", "facts", ...definitions(facts))];
  parts.push(node.data_bytes ? make("pre", "", node.text ?? hexDump(node.bytes)) : note("No data."));
  if (node.truncated) parts.push(note("Only the start is shown."));
  return parts;
}

async function show() {
  const path = currentPath();
  const request = ++latest;
  const node = await getNode(path);
  if (request !== latest) return;
  showTrail(path);
  const rows = node.error ? [] : childRows(path, node);
  byId("children").replaceChildren(...(rows.length || node.error ? rows : [note("No children.")]));
  byId("node").replaceChildren(...(node.error ? [note(node.error)] : details(node)));
}

export function startBrowser() {
  addEventListener("hashchange", async () => {
    await show();
    byId("browser").scrollIntoView({ block: "nearest" });
  });
  byId("reload").onclick = show;
  byId("go").onkeydown = ({ key, target }) => {
    if (key !== "Enter") return;
    location.hash = pathLink(target.value.replace(/(.)\/$/, "$1")).hash;
    target.value = "";
  };
  show();
}
