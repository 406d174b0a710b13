// The page's line to the server: its token, its commands, and a stream that resumes where it broke.

import { events, Refused, request } from "/base.js";

const SILENCE_MS = 40_000; // the server speaks more often than this
const LONGEST_WAIT_MS = 8_000;

// The token leaves the address bar, where a screenshot or the browser's own sharing would give it away.
const given = location.hash.match(/^#([\w-]{32})$/)?.[1];
if (given) {
  sessionStorage.setItem("token", given);
  history.replaceState(null, "", "/");
}
addEventListener("hashchange", () => /^#[\w-]{32}$/.test(location.hash) && location.reload());
const token = sessionStorage.getItem("token");

export async function fetchHtml(path) {
  return (await request(path, { token })).text();
}

let unanswered = {};

/** A command that got no answer keeps its id when it is sent again, so the server carries it out once. */
export async function command(fields) {
  const text = JSON.stringify(fields);
  const id = unanswered.text === text ? unanswered.id : crypto.getRandomValues(new Uint32Array(2)).join("-");
  unanswered = { text, id };
  const signal = AbortSignal.timeout(SILENCE_MS);
  const data = await (await request("/api/commands", { token, body: { id, ...fields }, signal })).json();
  unanswered = {};
  return data;
}

/** Gives each update to `apply`, and tells `connected` of the line. Returns the reason why the link has ended. */
export async function follow(apply, connected) {
  let cursor = "";
  for (let wait = 250; ; wait = Math.min(wait * 2, LONGEST_WAIT_MS)) {
    const line = new AbortController();
    const drop = () => line.abort();
    let silence = setTimeout(drop, SILENCE_MS);
    onWaking(drop, line.signal); // a phone that slept may not know that its connection is dead
    let problem = "";
    try {
      for await (const { id, data } of events(await request(`/api/events?after=${cursor}`, { token, signal: line.signal }))) {
        clearTimeout(silence);
        silence = setTimeout(drop, SILENCE_MS);
        wait = 250;
        connected(true);
        if (data?.ended) return data.ended;
        if (data) apply(data);
        cursor = id ?? cursor;
      }
    } catch (error) {
      if (error instanceof Refused && error.status < 500) return error.message;
      if (error.status === 503) problem = error.message;
    } finally {
      clearTimeout(silence);
      drop();
    }
    connected(false, problem);
    const waiting = new AbortController();
    await new Promise((resume) => (setTimeout(resume, wait), onWaking(resume, waiting.signal)));
    waiting.abort();
  }
}

function onWaking(act, signal) {
  addEventListener("online", act, { signal });
  document.addEventListener("visibilitychange", () => document.hidden || act(), { signal });
}
