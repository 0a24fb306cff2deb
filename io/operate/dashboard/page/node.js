// One node's Stat, ACL and data.

import { bytes, count, definitions, duration, make, note } from "./common.js";

const BYTES_PER_ROW = 16;
const PERMISSIONS = [["read", 1], ["write", 2], ["create", 4], ["delete", 8], ["admin", 16]];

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

const clock = new Intl.DateTimeFormat("sv", {
  year: "numeric", month: "2-digit", day: "2-digit",
  hour: "2-digit", minute: "2-digit", second: "2-digit",
});

function time(ms) {
  const date = new Date(ms);
  if (ms === 0 || Number.isNaN(date.getTime())) return "–";
  const east = -date.getTimezoneOffset();
  const two = (n) => String(Math.floor(n)).padStart(2, "0");
  const offset = `${east < 0 ? "-" : "+"}${two(Math.abs(east) / 60)}:${two(Math.abs(east) % 60)}`;
  return `${clock.format(date)} UTC${east === 0 ? "" : offset}`;
}

function aclRow({ scheme, id, permissions }) {
  const granted = PERMISSIONS.filter(([, bit]) => permissions & bit).map(([name]) => name);
  return make("li", "", make("span", "code", `${scheme}:${id}`), " ", granted.join(", ") || "nothing");
}

export function nodeDetails(node) {
  const ttl = node.ttl_ms < 1000 ? `${node.ttl_ms} ms` : duration(node.ttl_ms);
  const facts = definitions([
    ["Kind", node.kind === "TTL" ? `TTL of ${ttl}` : node.kind],
    ["Owner", node.owner ?? "–"],
    ["Size", bytes(node.data_bytes)],
    ["Children", count(node.child_count)],
    ["Created", time(node.created_ms)],
    ["Modified", time(node.modified_ms)],
    ["version", String(node.version)],
    ["cversion", String(node.cversion)],
    ["aversion", String(node.aversion)],
    ["czxid", node.czxid],
    ["mzxid", node.mzxid],
    ["pzxid", node.pzxid],
  ]);
  const acl = make("ul", "acl", ...node.acl.map(aclRow));
  if (node.acl_more > 0) acl.append(make("li", "", `and ${count(node.acl_more)} more`));
  const data = !node.data_bytes ? note("No data.")
    : node.bytes ? make("pre", "hex", hexDump(node.bytes)) : make("pre", "", node.text);
  const parts = [make("dl", "facts", ...facts), make("dl", "", ...definitions([["ACL", acl]])), data];
  return node.truncated ? [...parts, note("Only the start is shown.")] : parts;
}
