// The tree browser. The path and the filter are in the page's fragment, so links and history work.

import { byId, count, fragmentOf, make, nameText, note, pathLink } from "./common.js";
import { nodeDetails } from "./node.js";
import { keyed, patch } from "./patch.js";
import { getJson, poll } from "./server.js";

const TYPING_PAUSE_MS = 150;

let pages = 1; // of children
let shownPath;
let wantsScroll = location.hash.length > 1;

function place() {
  const [, encoded, query] = location.hash.match(/^#?([^?]*)\??(.*)$/s);
  const filter = new URLSearchParams(query).get("filter") ?? "";
  try {
    return { path: decodeURIComponent(encoded) || "/", filter };
  } catch {
    return { path: encoded, filter };
  }
}

async function getNode() {
  const asked = place();
  const getPage = (after) => getJson("node?" + new URLSearchParams({ ...asked, after }));
  const node = await getPage("");
  for (let page = 1; page < pages && node.more > 0; page++) {
    const next = await getPage(node.children.at(-1).name);
    if (next.error) return { ...asked, ...next };
    node.children.push(...next.children);
    node.more = next.more;
  }
  return { ...asked, ...node };
}

function showPath(path) {
  const names = path.split("/").filter(Boolean);
  patch(byId("trail"), pathLink("/", "", "root"),
    ...names.map((name, i) => pathLink("/" + names.slice(0, i + 1).join("/"), "", nameText(name))));
  byId("path").textContent = path;
  byId("copy").textContent = "Copy path";
  byId("children").scrollTop = 0;
}

function childRow(path, child) {
  const row = pathLink(`${path === "/" ? "" : path}/${child.name}`, "child",
    make("span", "name", nameText(child.name)));
  if (!child.readable) row.append(make("span", "tag", "locked"));
  if (child.ephemeral) row.append(make("span", "tag", "ephemeral"));
  if (child.child_count) row.append(make("span", "figure", count(child.child_count)));
  return row;
}

function childRows(node) {
  const rows = node.children.map((child) => childRow(node.path, child));
  if (node.more > 0) rows.push(make("button", "more", `Show more (${count(node.more)} left)`));
  return rows.length ? rows : [note(node.child_count ? "No child matches." : "No children.")];
}

// The panels above it grow as their answers come, so it is followed until the viewer takes over.
function scroll() {
  if (wantsScroll) byId("browser").scrollIntoView({ block: "nearest" });
}

function show(node) {
  if (node.path !== shownPath) showPath(node.path);
  shownPath = node.path;
  const matches = node.error || !node.filter ? ""
    : `${count(node.children.length + node.more)} of ${count(node.child_count)}`;
  patch(byId("matches"), matches);
  patch(byId("children"), ...(node.error ? [] : childRows(node)));
  patch(byId("node"), keyed(node.path, make("div", "", ...(node.error ? [note(node.error)] : nodeDetails(node)))));
  byId("browser").classList.remove("overdue");
  scroll();
}

// A page that is not on HTTPS or localhost has no navigator.clipboard.
async function copyPath() {
  getSelection().selectAllChildren(byId("path"));
  const copied = await navigator.clipboard?.writeText(shownPath).then(() => true, () => false);
  byId("copy").textContent = copied || document.execCommand("copy") ? "Copied" : "Press Ctrl-C";
}

export function startBrowser() {
  const refresh = poll(getNode, show, 3000, {
    rests: true, patienceMs: 4000, onOverdue: () => byId("browser").classList.add("overdue"),
  });
  byId("filter").value = place().filter;
  let typing;
  byId("filter").oninput = ({ target }) => {
    clearTimeout(typing);
    history.replaceState(null, "", fragmentOf(place().path, target.value));
    pages = 1;
    typing = setTimeout(refresh, TYPING_PAUSE_MS);
  };
  addEventListener("hashchange", () => {
    byId("filter").value = place().filter;
    pages = 1;
    wantsScroll = true;
    refresh();
  });
  addEventListener("identitychange", () => {
    for (const id of ["children", "node", "matches"]) byId(id).replaceChildren();
  });
  byId("children").onclick = ({ target }) => {
    if (!target.matches(".more")) return;
    pages++;
    refresh();
  };
  byId("reload").onclick = refresh;
  byId("copy").onclick = copyPath;
  byId("go").onkeydown = ({ key, target }) => {
    if (key !== "Enter") return;
    location.hash = fragmentOf(target.value.replace(/(.)\/$/, "$1"));
    target.value = "";
  };
  new ResizeObserver(scroll).observe(document.body);
  for (const type of ["wheel", "touchstart", "pointerdown", "keydown"]) {
    addEventListener(type, () => { wantsScroll = false; }, { capture: true, passive: true });
  }
  // Such as by the scroll bar.
  addEventListener("scroll", () => {
    if (byId("browser").getBoundingClientRect().top > innerHeight) wantsScroll = false;
  });
}
