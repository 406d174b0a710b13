// Adding: files arrive, and each says what it still needs.

import { element, Refused } from "/base.js";
import {
  acting,
  address,
  box,
  button,
  call,
  choice,
  day,
  explain,
  facts,
  field,
  line,
  link,
  live,
  refresh,
  say,
  state,
  submit,
  tell,
  token,
  topicLink,
} from "/common.js";
import { modelGuide } from "/guide.js";

export async function upload(files) {
  location.hash = address("inbox");
  for (const file of files) {
    try {
      const limit = `${state.largest / 1e6} MB`;
      const spanish = `pasa de ${limit}. Si es el audio o el vídeo, hace falta su transcripción.`;
      if (file.size > state.largest)
        throw new Refused(
          413,
          say(spanish, `it is over ${limit}. If it is the recording, its transcript is what is needed.`),
        );
      const body = await file.arrayBuffer().catch(() => {
        throw new Refused(
          400,
          say(
            "no se puede leer. Si es una carpeta, suelta sus archivos.",
            "it cannot be read. If it is a folder, drop its files.",
          ),
        );
      });
      const headers = { Authorization: `Bearer ${token}` };
      const response = await fetch(`/api/upload?${new URLSearchParams({ name: file.name })}`, {
        method: "POST",
        headers,
        body,
      });
      if (!response.ok) throw new Refused(response.status, await response.text());
      await refresh();
    } catch (error) {
      tell(`${file.name}: ${explain(error)}`);
    }
  }
}

export function inboxView(view) {
  const picker = element("input", { type: "file", multiple: true, hidden: true });
  picker.onchange = () => upload([...picker.files]).then(() => (picker.value = ""));
  // A file keeps its element while others come and go, so that what is being typed into it stays.
  const list = box("");
  const shown = new Map();
  const arrange = (files) => {
    for (const [file, node] of shown) if (!files.includes(file) && shown.delete(file)) node.remove();
    for (const file of files.filter((each) => !shown.has(each))) {
      shown.set(
        file,
        live(
          () => state.inbox.find((each) => each.file === file),
          (found) => found && item(found),
        ),
      );
      list.prepend(shown.get(file));
    }
  };
  const ready = () =>
    state.model ? state.inbox.filter(({ status }) => status === "ready").map(({ file }) => file) : [];
  const saveAll = (files) => async () => {
    for (const file of files) await call("add", { file });
  };
  view.append(
    element("h1", {}, say("Añadir transcripciones", "Add transcripts")),
    live(
      () => state.model,
      (model) => !model && modelGuide(),
    ),
    box(
      "drop",
      element("strong", {}, say("Suelta aquí tus archivos", "Drop your files here")),
      line(
        "facts",
        say(
          "Texto, Markdown, Word, subtítulos (VTT, SRT) o JSON de Whisper",
          "Text, Markdown, Word, subtitles (VTT, SRT) or Whisper's JSON",
        ),
      ),
      element(
        "button",
        { className: "primary", onclick: () => picker.click() },
        say("Elegir archivos", "Choose files"),
      ),
      picker,
    ),
    live(
      () => state.model,
      (model) =>
        model &&
        line(
          "facts",
          say(
            `Las fichas las redacta ${model}, que lee cada transcripción.`,
            `Cards are drafted by ${model}, which reads each transcript.`,
          ),
        ),
    ),
    live(
      ready,
      (files) =>
        files.length > 1 &&
        button(
          say(`Guardar las ${files.length} que están listas`, `Save the ${files.length} that are ready`),
          "",
          saveAll(files),
        ),
    ),
    live(() => state.inbox.map(({ file }) => file), arrange),
    list,
  );
}

function item(found) {
  const content = { ready, working, missing, unapproved, refused, added }[found.status](found);
  const title = element("h2", {}, found.entry?.title ?? found.name);
  return element("article", { className: `sheet ${found.status}`, ariaLabel: found.name }, title, ...content);
}

const add = (file, answers) => call("add", { file, ...answers });
const setAside = (file) =>
  button(say("Quitar de la lista", "Remove from the list"), "plain", async () =>
    tell(await call("set-aside", { file })),
  );

function ready({ file }) {
  const save = () =>
    state.model
      ? button(say("Guardar", "Save"), "primary", () => add(file))
      : line("faint", say("Podrás guardarla cuando haya un modelo.", "It can be saved once there is a model."));
  return [
    line("", say("Tiene todos sus datos.", "It has all its facts.")),
    box(
      "row",
      live(() => state.model, save),
      setAside(file),
    ),
  ];
}

function working({ part, parts }) {
  const doing =
    parts > 1
      ? say(`Leyendo la parte ${part} de ${parts}…`, `Reading part ${part} of ${parts}…`)
      : say("Redactando la ficha y comprobando sus citas…", "Drafting the card and checking its quotes…");
  return [line("faint", parts ? doing : say("En cola…", "Waiting its turn…")), element("progress")];
}

function missing({ file, known, gaps }) {
  const pick = ["", say("Elige…", "Choose…")];
  const input = (name, more) => element("input", { name, value: known[name], ...more });
  const days = gaps.date?.options ?? [];
  const controls = {
    title: [say("Título", "Title"), input("title")],
    type: [say("Tipo", "Type"), choice("type", [pick, ...Object.entries(state.types)], known.type)],
    date: [
      say("Fecha", "Date"),
      days.length ? choice("date", [pick, ...days.map((each) => [each, day(each)])]) : input("date", { type: "date" }),
    ],
    url: [
      say("Enlace a la fuente", "Link to the source"),
      input("url", { inputMode: "url", placeholder: "https://…" }),
    ],
  };
  const fields = Object.entries(controls).map(([name, [text, control]]) => {
    const label = field(text, Object.assign(control, { required: true }));
    if (gaps[name]) label.append(element("span", { className: "faint" }, gaps[name].reason));
    return Object.assign(label, { className: gaps[name] ? "lacking" : "" });
  });
  // Only what the person typed is recorded as theirs.
  const typed = (form) => Object.fromEntries([...new FormData(form)].filter(([name, value]) => value !== known[name]));
  const onsubmit = acting((event) => add(file, { given: typed(event.target) }));
  return [
    line(
      "",
      say(
        "Faltan datos, y la biblioteca no los inventa.",
        "Some facts are missing, and the library does not make them up.",
      ),
    ),
    element(
      "form",
      { onsubmit },
      box("fields wide", ...fields),
      box("row", submit(say("Guardar", "Save")), setAside(file)),
    ),
  ];
}

function unapproved({ file, proposed, drafted, idea }) {
  const option = (value) =>
    element(
      "label",
      { className: "topic" },
      element("input", { type: "checkbox", name: "topic", value, checked: drafted.includes(value) }),
      value,
    );
  const placeholder = say("Otro tema nuevo (opcional)", "Another new topic (optional)");
  const onsubmit = acting(async (event) => {
    const topics = new FormData(event.target).getAll("topic").filter((topic) => topic.trim());
    if (topics.length === 0) throw new Refused(400, say("Elige al menos un tema.", "Choose at least one topic."));
    await add(file, { topics });
  });
  const form = element(
    "form",
    { onsubmit },
    line(
      "",
      say(
        "El modelo propone temas nuevos. Solo se crearán los que dejes marcados:",
        "The model proposes new topics. Only those that you leave ticked will be created:",
      ),
    ),
    box("row", ...proposed.map(option)),
    state.topics.length > 0 && line("", say("Los que ya tienes:", "Those that you have:")),
    box("row", ...state.topics.filter((topic) => !proposed.includes(topic)).map(option)),
    box("row", element("input", { name: "topic", placeholder, ariaLabel: placeholder })),
    box("row", submit(say("Aprobar y guardar", "Approve and save")), setAside(file)),
  );
  return [line("faint", idea), form];
}

const refused = ({ file, reason, hopeless }) => [
  line("", reason),
  box("row", !hopeless && button(say("Intentarlo de nuevo", "Try again"), "", () => add(file)), setAside(file)),
];

const added = ({ entry }) => [
  facts(entry),
  line("good", say("✓ Guardada, con sus citas comprobadas.", "✓ Saved, with its quotes checked.")),
  box("row", ...entry.topics.map(topicLink)),
  box("actions", link(address("card", { id: entry.id }), say("Ver la ficha", "See the card"))),
];
