// The cards, one card, and its original.

import { element } from "/base.js";
import {
  address,
  box,
  button,
  call,
  facts,
  line,
  link,
  outside,
  quotation,
  say,
  state,
  tell,
  topicLink,
} from "/common.js";

const PAGE = 60;
const fold = (text) => text.normalize("NFD").replace(/\p{M}/gu, "").toLowerCase();
const topicKey = (name) => fold(name).replace(/[\s_-]+/g, "-");

export async function cardsView(view, { topic = "" }) {
  view.append(element("h1", {}, say("Fichas", "Cards")));
  const cards = await call("cards");
  if (cards.length === 0)
    return view.append(
      line("note", link(address("inbox"), say("Añade tu primera transcripción.", "Add your first transcript."))),
    );
  const tab = (name, text) =>
    Object.assign(topicLink(name), { textContent: text, ariaCurrent: String(name === topic) });
  const list = box("");
  const placeholder = say("Filtrar por título", "Filter by title");
  const filter = element("input", { type: "search", placeholder, ariaLabel: placeholder, oninput: () => draw(PAGE) });
  const draw = (most) => {
    const fitting = cards.filter(
      (card) =>
        (!topic || card.topics.map(topicKey).includes(topicKey(topic))) &&
        fold(card.title).includes(fold(filter.value)),
    );
    list.replaceChildren(...fitting.slice(0, most).map(summary));
    if (fitting.length > most) list.append(button(say("Ver más", "Show more"), "", () => draw(most + PAGE)));
    if (fitting.length === 0) list.append(line("note", say("Ninguna ficha coincide.", "No card fits.")));
  };
  const tabs = [
    tab("", say(`Todas (${cards.length})`, `All (${cards.length})`)),
    ...state.topics.map((name) => tab(name, name)),
  ];
  view.append(box("row", filter), box("row", ...tabs), list);
  draw(PAGE);
}

const summary = (card) =>
  element(
    "article",
    { className: "sheet" },
    element("h2", {}, link(address("card", { id: card.id }), card.title)),
    facts(card, card.topics.join(", ")),
    line(card.damage ? "bad" : "", card.damage || card.idea),
  );

export async function cardView(view, { id }) {
  const { card, href, quotes, faults } = await call("card", { id });
  const section = (title, ...content) => (content.some(Boolean) ? [element("h2", {}, title), ...content] : []);
  const redo = async () => {
    const spanish = "El modelo redactará la ficha otra vez, y sustituirá a esta con sus correcciones. ¿Seguir?";
    if (
      !confirm(
        say(spanish, "The model will draft the card again, replacing this one and any corrections to it. Go on?"),
      )
    )
      return;
    await call("redo", { id });
    location.hash = address("inbox");
  };
  const withdraw = async () => {
    const spanish = "Saldrá del catálogo y de las búsquedas. No se borra: pasa a la carpeta «retiradas». ¿Seguir?";
    if (
      !confirm(
        say(
          spanish,
          "It will leave the catalogue and searches. Nothing is deleted: it moves to the folder “retiradas”. Go on?",
        ),
      )
    )
      return;
    tell(await call("withdraw", { id }));
    location.hash = address("cards");
  };
  const intact = say(
    "✓ El original sigue intacto, y contiene estas citas.",
    "✓ The original is intact, and holds these quotes.",
  );
  view.append(
    element("h1", {}, card.title),
    facts(card),
    box("row", ...card.topics.map(topicLink)),
    box(
      "actions",
      link(address("original", { id }), say("Leer el original", "Read the original")),
      href && outside(href, say("Abrir la fuente ↗", "Open the source ↗")),
    ),
    ...faults.map((fault) => line("note bad", fault)),
    ...section(say("Idea principal", "Main idea"), card.idea && line("", card.idea)),
    ...section(
      say("Ideas recuperables", "Ideas to find again"),
      card.ideas.length > 0 && element("ul", {}, ...card.ideas.map((idea) => element("li", {}, idea))),
    ),
    ...section(say("Fragmentos verificables", "Verifiable quotes"), ...quotes.map((hit) => quotation(hit))),
    faults.length === 0 ? line("facts good", intact) : "",
    ...section(say("Límites o dudas", "Limits or doubts"), card.doubts && line("", card.doubts)),
    box(
      "row",
      button(say("Rehacer la ficha", "Redo the card"), "", redo),
      button(say("Retirar", "Withdraw"), "", withdraw),
    ),
  );
}

export async function originalView(view, { id, start = 0, end = 0 }) {
  const { title, path, paragraphs } = await call("original", { id, start: Number(start), end: Number(end) });
  const paragraph = ({ speaker, time, link: moment, parts: [before, quoted, after] }) =>
    element(
      "p",
      {},
      element(
        "span",
        { className: "voice" },
        speaker,
        time && (moment ? outside(moment, time) : element("span", {}, time)),
      ),
      element("span", {}, before, quoted && element("mark", {}, quoted), after),
    );
  const text = box(paragraphs.some(({ speaker, time }) => speaker || time) ? "original" : "original voiceless");
  for (const each of paragraphs) text.append(paragraph(each));
  view.append(
    element("h1", {}, title),
    line(
      "facts",
      element("span", { className: "good" }, say("✓ Intacto desde que se guardó", "✓ Intact since it was saved")),
      ` · ${path}`,
    ),
    box("actions", link(address("card", { id }), say("Ver su ficha", "See its card"))),
    text,
  );
  text.querySelector("mark")?.scrollIntoView({ block: "center" });
}
