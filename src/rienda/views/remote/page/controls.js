// What a driver can do: write, stop, and answer. The server decides whether this link may.

import { element, Refused } from "/base.js";
import { command } from "/link.js";
import { keepEnd } from "/scrolling.js";

const SETTLE_MS = 600; // a tap that was meant for something else must not answer a request that has just appeared

const composer = document.getElementById("composer");
const field = composer.querySelector("textarea");
const [stop, later, send] = composer.querySelectorAll("button");
const queue = document.getElementById("queue");
const problem = document.getElementById("problem");
let busy = false;
let sending = false;

export function complain(text) {
  problem.textContent = text;
  problem.hidden = !text;
}

export function showControls(state) {
  busy = state.busy;
  composer.hidden = state.role !== "control";
  queue.hidden = !state.queued?.length;
  queue.firstChild.replaceChildren(...(state.queued ?? []).map((text) => element("li", {}, text)));
  fit();
}

/** Makes the buttons of a request's form answer it. */
export function arm(form, request) {
  const buttons = [...form.querySelectorAll("button")];
  const enable = (on) => buttons.forEach((button) => (button.disabled = !on));
  enable(false);
  setTimeout(enable, SETTLE_MS, true);
  form.onsubmit = (event) => (event.preventDefault(), (form.elements.answer ?? form.elements.deny).click());
  for (const button of buttons) {
    button.onclick = async () => {
      const words = form.elements.words?.value ?? "";
      const answer = {
        allow: { type: "approve", allowed: true },
        always: { type: "approve", allowed: true, always: true },
        deny: { type: "approve", allowed: false, note: words },
        option: { type: "choose", option: Number(button.value) },
        answer: { type: "answer", answer: words },
        decline: { type: "answer", answer: null },
      }[button.name];
      enable(false);
      if (!(await attempt({ request, ...answer }))) enable(true);
    };
  }
}

/** Whether it worked. Messages that come back go into the field. */
async function attempt(fields) {
  complain("");
  try {
    const unsent = (await command(fields))?.unsent ?? [];
    if (unsent.length) write([...unsent, field.value].filter(Boolean).join("\n\n"));
    return true;
  } catch (error) {
    complain(error instanceof Refused ? error.message : "The server did not answer. Try again: nothing is done twice.");
    return false;
  }
}

async function submit(type) {
  const message = field.value;
  if (sending || !message.trim()) return;
  sending = true;
  fit();
  const sent = await attempt({ type, message });
  sending = false;
  if (sent) composer.dispatchEvent(new Event("sent"));
  write(sent && field.value.startsWith(message) ? field.value.slice(message.length) : field.value);
}

function write(text) {
  field.value = text;
  fit();
}

function fit() {
  const written = Boolean(field.value.trim());
  sessionStorage.setItem("draft", field.value);
  field.placeholder = busy ? "Steer it while it works" : "What should it do?";
  send.textContent = busy ? "Steer" : "Send";
  send.disabled = later.disabled = sending || !written;
  send.hidden = busy && !written;
  later.hidden = !busy || !written;
  stop.hidden = !busy;
  composer.classList.toggle("wide", busy && written);
  field.style.height = "auto";
  field.style.height = `${field.scrollHeight + 2}px`;
  keepEnd();
}

field.value = sessionStorage.getItem("draft") ?? "";
field.oninput = fit;
field.onkeydown = (event) => {
  const hasKeyboard = matchMedia("(hover: hover)").matches; // on a phone, Enter is the only way to a new line
  if (event.key !== "Enter" || event.shiftKey || event.isComposing || !hasKeyboard) return;
  event.preventDefault();
  submit(event.altKey ? "follow_up" : "steer");
};
composer.onsubmit = (event) => (event.preventDefault(), submit("steer"));
later.onclick = () => submit("follow_up");
stop.onclick = () => attempt({ type: "abort" });
queue.lastChild.onclick = () => attempt({ type: "clear_queue" });
problem.onclick = () => complain("");
