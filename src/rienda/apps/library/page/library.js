// The frame: which view is shown, keeping the state fresh, and files dropped anywhere on the page.

import { element } from "/base.js";
import { cardView, cardsView, originalView } from "/cards.js";
import { address, box, explain, line, link, live, refresh, say, state, tell } from "/common.js";
import { inboxView, upload } from "/inbox.js";
import { searchView } from "/search.js";

// A view draws at once into the element that it is given, which may leave the page before an answer comes.
const VIEWS = { search: searchView, cards: cardsView, card: cardView, original: originalView, inbox: inboxView };
const main = document.querySelector("main");

function place() {
  const [name, query] = location.hash.slice(2).split("?");
  return [Object.hasOwn(VIEWS, name) ? name : "search", Object.fromEntries(new URLSearchParams(query))];
}

async function show() {
  const [name, query] = place();
  const view = box("");
  main.replaceChildren(indexing(), view);
  scrollTo(0, 0);
  document.dispatchEvent(new Event("state"));
  try {
    await VIEWS[name](view, query);
  } catch (error) {
    view.replaceChildren(line("note bad", explain(error)));
  }
}

/** On every view, since the first time it is a large download that nobody asked for. */
const indexing = () =>
  live(
    () => state.indexing,
    (progress) =>
      progress && line("note", progress.text, element("progress", progress.share ? { value: progress.share } : {})),
  );

function navigation([name, open, current]) {
  const tab = (view, ...children) => {
    const here = view === current || (view === "cards" && ["card", "original"].includes(current));
    return Object.assign(link(address(view), ...children), { ariaCurrent: here ? "page" : null });
  };
  const count = open > 0 && element("span", { className: "count" }, open);
  const tabs = [tab("search", say("Buscar", "Search")), tab("cards", say("Fichas", "Cards"))];
  return [element("strong", {}, name), element("nav", {}, ...tabs, tab("inbox", say("Añadir", "Add"), count))];
}

async function keepFresh() {
  for (let quiet = 0; ; quiet++) {
    await new Promise((resolve) => setTimeout(resolve, 400));
    if (document.hidden || (!state.busy && quiet < 12)) continue;
    quiet = 0;
    await refresh().catch((error) => tell(explain(error)));
  }
}

function acceptDrops() {
  const dragging = (on) => (event) => {
    if (!event.dataTransfer.types.includes("Files")) return;
    event.preventDefault();
    document.body.classList.toggle("dragging", on);
    if (event.type === "drop") upload([...event.dataTransfer.files]);
  };
  addEventListener("dragover", dragging(true));
  addEventListener("dragleave", dragging(false));
  addEventListener("drop", dragging(false));
}

addEventListener("hashchange", () => (/^#\w|^#-/.test(location.hash) ? location.reload() : show()));
try {
  await refresh();
  document.documentElement.lang = state.language;
  document.title = state.name;
  if (!location.hash && state.count === 0) history.replaceState(null, "", address("inbox"));
  const open = () => state.inbox.filter((item) => item.status !== "added").length;
  document.querySelector("header").append(live(() => [state.name, open(), place()[0]], navigation));
  acceptDrops();
  show();
  keepFresh();
} catch (error) {
  main.append(line("note bad", explain(error)));
}
