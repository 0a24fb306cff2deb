// Signing in, and the clients panel, which the server fills only for an operator.

import { byId, bytes, count, duration, make, milliseconds, short } from "./common.js";
import { keyed, patch } from "./patch.js";
import { getJson, poll, setAuthorization } from "./server.js";

let user = null; // as the page names them; null while signed out
let isOperator = false;
let askForClients;

function clientRow(client) {
  const number = (text) => make("td", "number", text);
  const { total, ...kinds } = client.watches;
  const watches = number(count(total));
  watches.title = Object.entries(kinds).map(([kind, n]) => `${count(n)} ${kind}`).join(", ");
  return keyed(client.session, make("tr", "",
    make("td", "code", client.session),
    make("td", "code", client.address),
    make("td", "identities", client.identities.join(", ") || "–"),
    number(short(client.requests_per_s)),
    number(bytes(Math.round(client.received_bytes_per_s))),
    number(bytes(Math.round(client.sent_bytes_per_s))),
    watches,
    number(count(client.ephemerals)),
    number(milliseconds(client.timeout_ms)),
    number(duration(client.connected_ms))));
}

function showClients(answer) {
  const sessions = answer?.sessions ?? [];
  const part = sessions.length < answer?.total ? `the first ${sessions.length} of ` : "";
  byId("clients").hidden = !isOperator;
  patch(byId("client-count"), !answer ? "" : answer.error ?? `${part}${count(answer.total)} on this server`);
  patch(byId("client-rows"), ...sessions.map(clientRow));
}

// What the server made of the identity.
export function showViewer({ is_operator: operator, is_authenticated: authenticated }) {
  if (user !== null) {
    const standing = operator ? "operator" : authenticated ? "not an operator" : "not accepted";
    patch(byId("identity"), `${user} · ${standing}`);
  }
  patch(byId("tree-scope"), operator ? "with every node, as you are an operator"
    : `as ${authenticated ? user : "an anonymous client"} at your address sees it`);
  if (isOperator === operator) return;
  isOperator = operator;
  showClients(null);
  askForClients();
}

function signIn(name, authorization) {
  user = name;
  isOperator = false;
  showClients(null);
  patch(byId("identity"), name ?? "");
  patch(byId("sign"), name === null ? "Sign in" : "Sign out");
  byId("credentials").reset();
  byId("sign-in").close();
  setAuthorization(authorization);
}

export function startOperator() {
  byId("in-clear").hidden = isSecureContext;
  byId("by-certificate").hidden = location.protocol !== "https:";
  byId("sign").onclick = () => (user === null ? byId("sign-in").showModal() : signIn(null, null));
  byId("by-certificate").onclick = () => signIn("your certificate", "x509");
  byId("cancel").onclick = () => byId("sign-in").close();
  byId("credentials").onsubmit = (event) => {
    event.preventDefault();
    signIn(byId("user").value, `digest ${byId("user").value}:${byId("password").value}`);
  };
  askForClients = poll(() => (isOperator ? getJson("clients?sort=" + byId("sort").value) : null),
    showClients, 3000, { rests: true });
  byId("sort").onchange = askForClients;
}
