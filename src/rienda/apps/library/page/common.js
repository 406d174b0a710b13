// What the views share: the library's state, its language, the server, and the pieces that several of them show.

import { element, Refused, request } from "/base.js";

// The link's token moves out of the address, which from then on names the view.
if (/^#[\w-]{20,}$/.test(location.hash)) {
  localStorage.setItem("token", location.hash.slice(1));
  history.replaceState(null, "", "/");
}
export const token = localStorage.getItem("token");

/** As the server last gave it. Until then, the language is the browser's. */
export const state = { language: navigator.language.startsWith("es") ? "es" : "en" };
export const say = (spanish, english) => (state.language === "en" ? english : spanish);
export const call = async (path, body) => (await request(`/api/${path}`, { token, body })).json();
export const address = (view, query = {}) => {
  const given = Object.entries(query).filter(([, value]) => value !== "" && value !== undefined);
  return `#/${view}${given.length ? "?" : ""}${new URLSearchParams(given)}`;
};

let asked = 0;
let answered = 0;
export async function refresh() {
  const turn = ++asked;
  const fresh = await call("state");
  if (turn < answered) return; // a later answer came first
  answered = turn;
  Object.assign(state, fresh);
  document.dispatchEvent(new Event("state"));
}

export function explain(error) {
  if (error instanceof Refused) return error.message;
  return say(
    "La biblioteca no responde. Ábrela de nuevo con «rienda library serve».",
    "The library does not answer. Open it again with “rienda library serve”.",
  );
}

let hiding;
export function tell(message) {
  const alert = Object.assign(document.querySelector("#alert"), { textContent: message, hidden: false });
  clearTimeout(hiding);
  hiding = setTimeout(() => (alert.hidden = true), 2500 + message.length * 60);
}

/** A handler that disables its button while `action` runs, and tells of a failure. */
export const acting = (action) => async (event) => {
  event.preventDefault();
  const pressed = event.submitter ?? event.currentTarget;
  pressed.disabled = true;
  try {
    await action(event);
    await refresh();
  } catch (error) {
    tell(explain(error));
  } finally {
    pressed.disabled = false;
  }
};

export const box = (className, ...children) => element("div", { className }, ...children);
export const line = (className, ...children) => element("p", { className }, ...children);
export const link = (href, ...children) => element("a", { href }, ...children);
export const outside = (href, text) => element("a", { href, target: "_blank", rel: "noopener noreferrer" }, text);
export const button = (text, className, action) =>
  element("button", { type: "button", className, onclick: acting(action) }, text);
export const submit = (text) => element("button", { className: "primary" }, text);
export const field = (text, control) => element("label", {}, text, control);
export const waiting = (text) => element("p", { className: "faint", role: "status" }, text, element("progress"));

/** `options` are [value, text] pairs. */
export function choice(name, options, chosen = "") {
  const each = ([value, text]) => element("option", { value, selected: value === chosen }, text);
  return element("select", { name }, ...options.map(each));
}

export function day(iso) {
  const date = new Date(`${iso}T12:00`);
  return isNaN(date) ? iso : date.toLocaleDateString(say("es", "en-GB"), { dateStyle: "long" });
}

export const facts = ({ type, date }, ...more) =>
  line("facts", [state.types[type] ?? type, day(date), ...more].filter(Boolean).join(" · "));

export const topicLink = (topic) => element("a", { className: "topic", href: address("cards", { topic }) }, topic);

/** A verified quote, voice by voice, with the ways to its source. `marked` are words to highlight. */
export function quotation(hit, marked = []) {
  const words = (text) =>
    text.split(/([\p{L}\p{N}]+)/u).map((word) => (marked.includes(word) ? element("mark", {}, word) : word));
  const turn = ({ speaker, time, text }) => {
    const voice = [speaker, time].filter(Boolean).join(" · ");
    return element("p", {}, voice && element("span", { className: "voice" }, voice), " ", ...words(text));
  };
  const copy = async () => {
    const said = hit.turns.map(({ speaker, text }) => `${speaker && `${speaker}: `}${say(`«${text}»`, `“${text}”`)}`);
    await navigator.clipboard.writeText(`${said.join("\n")}\n— ${hit.title}, ${day(hit.date)}. ${hit.link ?? hit.url}`);
    tell(say("Cita copiada, con su fuente.", "Quote copied, with its source."));
  };
  return box(
    "",
    element("blockquote", {}, ...hit.turns.map(turn)),
    box(
      "actions",
      link(
        address("original", { id: hit.id, start: hit.start, end: hit.end }),
        say("Ver en el original", "See in the original"),
      ),
      hit.link && outside(hit.link, say(`Reproducir desde ${hit.time} ↗`, `Play from ${hit.time} ↗`)),
      button(say("Copiar la cita", "Copy the quote"), "plain", copy),
    ),
  );
}

/** An element whose content is drawn again whenever what `pick` takes from the state changes, and only then. */
export function live(pick, draw) {
  const node = box("");
  let drawn;
  const update = () => {
    if (drawn !== undefined && !node.isConnected) return document.removeEventListener("state", update);
    const now = JSON.stringify(pick() ?? null);
    if (now !== drawn) node.replaceChildren(...[draw(JSON.parse(now))].flat().filter(Boolean));
    drawn = now;
  };
  update();
  document.addEventListener("state", update);
  return node;
}
