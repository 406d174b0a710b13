// Searching, and asking a question.

import { element } from "/base.js";
import {
  address,
  box,
  call,
  choice,
  explain,
  facts,
  field,
  line,
  link,
  live,
  quotation,
  say,
  state,
  submit,
  waiting,
} from "/common.js";
import { modelGuide } from "/guide.js";

const answers = new Map(); // so that coming back from an original does not ask the model again

export async function searchView(view, query) {
  const results = box("");
  view.append(element("h1", {}, say("¿Qué quieres recuperar?", "What do you want to find?")), form(query), results);
  if (!query.q) {
    view.querySelector("input").focus();
    return results.append(welcome());
  }
  if (query.ask && !state.model) return results.append(modelGuide());
  results.append(
    waiting(query.ask ? say("Leyendo los originales…", "Reading the originals…") : say("Buscando…", "Searching…")),
  );
  const { q, ask, n = 5, ...filters } = query;
  const key = location.hash;
  try {
    const asked = { query: q, count: Number(n), filters };
    const found = ask ? (answers.get(key) ?? (await call("ask", asked))) : await call("search", asked);
    if (ask) answers.set(key, found);
    results.replaceChildren(
      ...found.notes.map((note) => line("note", note)),
      ...(ask ? answer(found) : hits(found, query)),
    );
  } catch (error) {
    results.replaceChildren(
      line("note bad", explain(error)),
      live(
        () => state.model,
        (model) => ask && !model && modelGuide(),
      ),
    );
  }
}

function form(query) {
  const onsubmit = (event) => {
    event.preventDefault();
    const next = address("search", Object.fromEntries(new FormData(event.target, event.submitter)));
    answers.delete(next);
    if (next === location.hash) dispatchEvent(new Event("hashchange"));
    else location.hash = next;
  };
  const placeholder = say("Una idea, con tus palabras", "An idea, in your own words");
  const date = (name) => element("input", { type: "date", name, value: query[name] ?? "" });
  const all = ["", say("Todos", "All")];
  return element(
    "form",
    { role: "search", onsubmit },
    box(
      "row",
      element("input", {
        type: "search",
        name: "q",
        value: query.q ?? "",
        required: true,
        placeholder,
        ariaLabel: placeholder,
      }),
      submit(say("Buscar", "Search")),
      element("button", { name: "ask", value: "1" }, say("Preguntar", "Ask")),
    ),
    element(
      "details",
      { open: Boolean(query.topic || query.type || query.since || query.until) },
      element("summary", {}, say("Filtrar por tema, tipo o fecha", "Filter by topic, type or date")),
      box(
        "fields",
        field(
          say("Tema", "Topic"),
          choice("topic", [all, ...state.topics.map((topic) => [topic, topic])], query.topic),
        ),
        field(say("Tipo", "Type"), choice("type", [all, ...Object.entries(state.types)], query.type)),
        field(say("Desde", "From"), date("since")),
        field(say("Hasta", "To"), date("until")),
      ),
    ),
  );
}

function welcome() {
  if (state.count === 0) {
    const first = link(address("inbox"), say("Añade tu primera transcripción.", "Add your first transcript."));
    return line("note", say("La biblioteca está vacía. ", "The library is empty. "), first);
  }
  const spanish =
    "«Buscar» encuentra los pasajes, aunque usen otras palabras o estén en inglés. «Preguntar» redacta una respuesta, solo con citas comprobadas en los originales.";
  return line(
    "faint",
    say(
      spanish,
      "“Search” finds the passages, even if they use other words or are in Spanish. “Ask” writes an answer, only from quotes checked against the originals.",
    ),
  );
}

const heading = (hit) => [
  element("h2", {}, link(address("card", { id: hit.id }), hit.title)),
  facts(hit, hit.topics.join(", ")),
];

function hits({ hits, marked }, query) {
  if (hits.length === 0)
    return [
      line(
        "note",
        say(
          "No hay nada sobre eso. Prueba con otras palabras, o sin filtros.",
          "There is nothing on that. Try other words, or no filters.",
        ),
      ),
    ];
  const shown = hits.map((hit) => element("article", { className: "sheet" }, ...heading(hit), quotation(hit, marked)));
  const count = Number(query.n ?? 5);
  const more = link(address("search", { ...query, n: count + 15 }), say("Más resultados", "More results"));
  return hits.length < count ? shown : [...shown, box("actions", more)];
}

function answer({ claims }) {
  if (claims.length === 0)
    return [
      line(
        "note",
        say(
          "No hay evidencia suficiente en la biblioteca para responder a eso.",
          "There is not enough evidence in the library to answer that.",
        ),
      ),
    ];
  const source = (hit) => line("facts", link(address("card", { id: hit.id }), hit.title));
  const claim = ({ statement, evidence }) =>
    element("article", { className: "sheet" }, element("h2", {}, statement), source(evidence), quotation(evidence));
  const spanish = "Las frases en negrita son del modelo. Las citas están comprobadas en sus originales.";
  return [
    ...claims.map(claim),
    line(
      "facts",
      say(spanish, "The sentences in bold are the model's. The quotes were checked against their originals."),
    ),
  ];
}
