// Shows what the server sends. Blocks arrive as HTML that the server has escaped; all else is set as text.

import { element } from "/base.js";
import { arm, complain, showControls } from "/controls.js";
import { fetchHtml, follow } from "/link.js";

const NEAR_END_PX = 60;

const byId = (id) => document.getElementById(id);
const [pane, conversation, requests] = ["conversation-pane", "blocks", "requests"].map(byId);
const blocks = new Map();
let state = {};
let line = "Connecting"; // empty while connected
let atEnd = true;
let drawnRevision;

function apply({ anew, changes }) {
  if (anew) {
    blocks.forEach((block) => block.remove());
    blocks.clear();
  }
  for (const change of changes) {
    if (change.state) state = change.state;
    else if (change.more) blocks.get(change.key).firstChild.append(change.more);
    else put(change);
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
  const [kind, words] = line ? ["offline", line] : asking ? ["asking", "Waiting"] : state.busy ? ["busy", "Working"] : ["", "Ready"];
  Object.assign(byId("activity"), { className: kind, textContent: words });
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
  byId("latest").hidden = atEnd || pane.hidden;
  showChanges();
}

async function showChanges() {
  const { revision } = state;
  if (line || !pane.hidden || revision === drawnRevision) return;
  drawnRevision = revision;
  await fill(byId("files"), "/api/changes", () => drawnRevision === revision) || (drawnRevision = undefined);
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

function keepEnd() {
  if (atEnd) pane.scrollTop = pane.scrollHeight;
}

function goToEnd() {
  atEnd = true;
  keepEnd();
}

// The view follows the end until the person scrolls up, or opens something to read it.
let lastTop = 0;
pane.onscroll = () => {
  const near = pane.scrollHeight - pane.scrollTop - pane.clientHeight < NEAR_END_PX;
  atEnd = near || (atEnd && pane.scrollTop >= lastTop);
  lastTop = pane.scrollTop;
  byId("latest").hidden = atEnd;
};
conversation.onclick = ({ target }) => {
  if (target.closest("details:not([open]) > summary") && pane.scrollTop) byId("latest").hidden = atEnd = false;
};
conversation.addEventListener(
  "toggle",
  ({ target }) => target.matches(".fetched[open]") && fill(target.lastChild, `/api/calls/${target.closest("main > div").key}`),
  true,
);
const sizes = new ResizeObserver(keepEnd);
sizes.observe(conversation);
sizes.observe(pane);
byId("latest").onclick = () => (goToEnd(), (byId("latest").hidden = true));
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
