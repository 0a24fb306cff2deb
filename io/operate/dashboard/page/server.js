// Requests to the server, with the identity that the viewer has signed in with.

const LONGEST_WAIT_MS = 60000;
const REST_FACTOR = 10; // a costly answer is asked for seldom

let authorization = null; // only ever in memory
const polls = new Set();

// The answer, or an object with `error`.
export async function getJson(name, waitMs = LONGEST_WAIT_MS) {
  // Another site's page cannot set this header, so it shows that the request is ours.
  const headers = { "X-Own-Page": "1" };
  if (authorization) headers.Authorization = authorization;
  try {
    const response = await fetch("dashboard/" + name, { headers, signal: AbortSignal.timeout(waitMs) });
    const answer = await response.json();
    return response.ok ? answer : { error: answer.error ?? `HTTP ${response.status}` };
  } catch {
    return { error: "The server does not answer." };
  }
}

// Calls `show` with each answer of `ask`: one request at a time, and none while nobody looks.
// Returns a function that asks again at once, and drops the answer under way.
export function poll(ask, show, intervalMs, { patienceMs = 0, onOverdue, rests = false } = {}) {
  let latest = 0;
  let timer;
  async function turn() {
    const mine = ++latest;
    clearTimeout(timer);
    if (document.hidden) return;
    const began = performance.now();
    if (onOverdue) timer = setTimeout(onOverdue, patienceMs);
    const answer = await ask();
    if (mine !== latest) return;
    clearTimeout(timer);
    const restMs = rests && !answer?.error ? (performance.now() - began) * REST_FACTOR : 0;
    timer = setTimeout(turn, Math.max(intervalMs, restMs));
    show(answer);
  }
  polls.add(turn);
  turn();
  return turn;
}

function askAgain() {
  for (const turn of polls) turn();
}

document.addEventListener("visibilitychange", askAgain);

// A header holds bytes, and the server takes them as UTF-8. Null signs out.
export function setAuthorization(text) {
  authorization = text && String.fromCharCode(...new TextEncoder().encode(text));
  dispatchEvent(new Event("identitychange"));
  askAgain();
}
