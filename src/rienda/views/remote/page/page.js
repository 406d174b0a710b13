// Shows what the server sends. Blocks arrive as HTML that the server has escaped; all else is set as text.

import { element } from "/base.js";
import { arm, complain, showControls } from "/controls.js";
import { fetchHtml, follow } from "/link.js";
import { goToEnd, shorten } from "/scrolling.js";

const byId = (id) => document.getElementById(id);
const [pane, conversation, requests] = ["conversation-pane", "blocks", "requests"].map(byId);
const blocks = new Map();
let state = {};
let line = "Connecting"; // empty while connected
let drawnRevision;

function apply({ anew, behind, changes }) {
  if (anew) {
    blocks.forEach((block) => block.remove());
    blocks.clear();
    conversation.hidden = true;
    goToEnd();
  }
  for (const change of changes) {
    if (change.state) state = change.state;
    else if (change.more) blocks.get(change.key).firstChild.append(change.more);
    else put(change);
  }
  if (!behind) {
    shorten();
    conversation.hidden = false;
  }
  showState();
}

function put({ key, place, html, request }) {
  const earlier = blocks.get(key);
  const wasOpen = earlier?.querySelector(".fetched[open]");
  earlier?.remove();
  blocks.delete(key);
  if (!html) return;
  const block = element("div", { innerHTML: html, key, place });
  const parent = request ? requests : conversation;
  let before = parent.lastChild;
  while (before && before.place > place) before = before.previousSibling;
  before ? before.after(block) : parent.prepend(block);
  blocks.set(key, block);
  if (request) arm(block.firstChild, request);
  const details = wasOpen && block.querySelector(".fetched");
  if (details) {
    details.lastChild.replaceWith(wasOpen.lastChild);
    details.open = true;
  }
}

function showState() {
  const asking = requests.hasChildNodes();
  const activity = line || (asking ? "Waiting" : state.busy ? "Working" : "Ready");
  const pill = byId("activity");
  if (pill.textContent !== activity) Object.assign(pill, { className: line ? "offline" : activity, textContent: activity });
  if (!state.role) return;
  document.title = `${asking ? "● " : ""}${state.title} · rienda`;
  byId("title").textContent = state.title;
  const cost = state.cost === null ? "cost unknown" : `$${state.cost.toFixed(state.cost > 0 && state.cost < 1 ? 3 : 2)}`;
  const context = state.window ? `${Math.round((100 * state.tokens) / state.window)}% context` : "";
  const facts = [state.unconfined && "no sandbox!", cost, context, state.watchers && `${state.watchers} watching`, state.model];
  byId("facts").textContent = facts.filter(Boolean).join(" · ");
  Object.assign(byId("statuses"), { textContent: state.statuses?.join(" · "), hidden: !state.statuses?.length });
  byId("watching").hidden = state.role !== "watch";
  showControls(state);
  showChanges();
}

function showTab() {
  const tab = location.hash === "#changes" ? "changes" : "conversation";
  for (const link of document.querySelectorAll("nav a")) {
    const chosen = link.hash === `#${tab}`;
    link.ariaCurrent = chosen ? "page" : null;
    byId(`${link.hash.slice(1)}-pane`).hidden = !chosen;
  }
  showChanges();
}

async function showChanges() {
  const { revision } = state;
  if (line || !pane.hidden || revision === drawnRevision) return;
  drawnRevision = revision;
  if (!(await fill(byId("files"), "/api/changes", () => drawnRevision === revision))) drawnRevision = undefined;
}

/** Whether the server gave the HTML. */
async function fill(node, path, stillWanted = () => true) {
  try {
    const html = await fetchHtml(path);
    if (stillWanted()) node.innerHTML = html;
    return true;
  } catch (error) {
    node.replaceChildren(element("p", { className: "note" }, error.message));
    return false;
  }
}

conversation.addEventListener(
  "toggle",
  ({ target }) => target.matches(".fetched[open]") && fill(target.lastChild, `/api/calls/${target.closest("main > div").key}`),
  true,
);
byId("composer").addEventListener("sent", () => ((location.hash = "conversation"), goToEnd()));
addEventListener("hashchange", showTab);
showTab();

const reason = await follow(apply, (connected, problem) => {
  if (problem || (connected && line)) complain(problem ?? "");
  line = connected ? "" : "Reconnecting";
  showState();
});
line = "Ended";
state = {};
showState();
document.querySelector("footer").replaceChildren(element("p", { id: "ended", role: "alert" }, reason));
