// The conversation follows its end until the person scrolls up, or opens something to read it.
// Only the latest blocks are laid out, which keeps a long session light on a phone; a button brings earlier ones.

const NEAR_END_PX = 60;
const SHOWN_BLOCKS = 120;

const [pane, conversation, earlier, latest] = ["conversation-pane", "blocks", "earlier", "latest"].map((id) =>
  document.getElementById(id),
);
let atEnd = true;
let lastTop = 0;

export function goToEnd() {
  setAtEnd(true);
  keepEnd();
}

/** Call it when blocks have come or gone. */
export function shorten() {
  const blocks = [...conversation.children];
  if (atEnd) blocks.forEach((block, at) => block.toggleAttribute("hidden", at < blocks.length - SHOWN_BLOCKS));
  earlier.hidden = !blocks[0]?.hidden;
}

function setAtEnd(value) {
  latest.hidden = atEnd = value;
}

/** Call it after a change of layout, which may have scrolled the pane up without the person's doing. */
export function keepEnd() {
  if (atEnd) pane.scrollTop = pane.scrollHeight;
}

pane.onscroll = () => {
  const near = pane.scrollHeight - pane.scrollTop - pane.clientHeight < NEAR_END_PX;
  setAtEnd(near || (atEnd && pane.scrollTop >= lastTop));
  lastTop = pane.scrollTop;
};
conversation.onclick = ({ target }) => {
  if (target.closest("details:not([open]) > summary") && pane.scrollTop) setAtEnd(false);
};
earlier.onclick = () => {
  const below = pane.scrollHeight - pane.scrollTop;
  setAtEnd(false);
  for (const block of [...conversation.querySelectorAll(":scope > [hidden]")].slice(-2 * SHOWN_BLOCKS)) block.hidden = false;
  shorten();
  pane.scrollTop = pane.scrollHeight - below;
};
latest.onclick = goToEnd;
const sizes = new ResizeObserver(keepEnd);
sizes.observe(conversation);
sizes.observe(pane);
