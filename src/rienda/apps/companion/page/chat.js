// The chat. Whatever the model writes is shown as text: it can make no link, image or markup.
import { Refused, element, events, request } from "/base.js";

const find = (selector) => document.querySelector(selector);
const [log, box, sendButton, dialog] = ["main", "textarea", "#send", "dialog"].map(find);
let texts, longest, answering;

function add(className, text = "") {
  const line = log.appendChild(element("p", { className, dir: "auto" }, text));
  log.scrollTop = log.scrollHeight;
  return line;
}

/** Shows the answer as it comes. Resolves to whether the message was answered. */
async function converse(message, reply, signal) {
  let answered = true;
  for await (const { data: piece } of events(await request("/message", { body: { message }, signal }))) {
    const following = log.scrollHeight - log.scrollTop - log.clientHeight < 40;
    if (piece.kind === "end") return answered;
    if (piece.kind === "text") reply.append(piece.text);
    else if (piece.kind === "restart") reply.replaceChildren();
    else if (piece.kind === "action") add("action", piece.text);
    else if (piece.kind === "put_off") add("notice", piece.text);
    else answered = !add("notice", piece.text);
    if (following) log.scrollTop = log.scrollHeight;
  }
  throw new Error("the stream was cut");
}

async function send() {
  const message = box.value.trim();
  if (!message || answering) return;
  if ([...message].length > longest) return add("notice", texts.too_long);
  box.value = "";
  const said = add("said", message);
  const reply = add("reply");
  const { signal } = (answering = new AbortController());
  sendButton.disabled = true;
  log.ariaBusy = "true";
  const answered = await converse(message, reply, signal).catch((error) => {
    if (!signal.aborted) add("notice", error instanceof Refused && error.status === 401 ? error.message : texts.failed);
  });
  if (!answered || !reply.textContent) reply.remove();
  if (!answered && !signal.aborted && !box.value) {
    box.value = message; // so that it need not be typed again
    said.remove();
  }
  answering = log.ariaBusy = null;
  sendButton.disabled = false;
}

async function showProfile() {
  const { facts, given } = await (await request("/profile")).json();
  const rows = facts.flatMap(([label, value]) => [element("dt", {}, label), element("dd", {}, value)]);
  const known = facts.length ? element("dl", {}, ...rows) : element("p", {}, texts.nothing);
  find("#remembered").replaceChildren(known, ...given.map((text) => element("p", {}, text)));
  dialog.showModal();
}

async function erase() {
  answering?.abort();
  dialog.close();
  await request("/erase", { body: {} });
  log.replaceChildren();
  add("notice", texts.erased);
}

async function start() {
  const session = await (await request("/session")).json();
  ({ texts, longest } = session);
  document.documentElement.lang = session.language;
  document.title = find("h1").textContent = session.name;
  for (const node of document.querySelectorAll("[data-text]")) node.textContent = texts[node.dataset.text];
  box.placeholder = box.ariaLabel = texts.placeholder;
  find("header").hidden = find("footer").hidden = false;
  add("reply", texts.greeting);
  for (const [message, reply] of session.earlier) {
    add("said", message);
    if (reply) add("reply", reply);
  }
}

const reporting = (work) => () => work().catch(() => add("notice", texts.failed));
find("#show-profile").onclick = reporting(showProfile);
find("#erase").onclick = reporting(erase);
find("footer form").onsubmit = (event) => {
  event.preventDefault();
  send();
};
box.onkeydown = (event) => {
  if (event.key !== "Enter" || event.shiftKey || event.isComposing) return;
  event.preventDefault();
  send();
};
start().catch((error) => add("notice", error.message));
