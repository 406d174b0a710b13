// The ways to a model, for a person who has none.

import { element } from "/base.js";
import { acting, box, button, call, choice, line, outside, refresh, say, state, submit, tell } from "/common.js";

const KEY_PAGES = {
  Anthropic: "https://console.anthropic.com/settings/keys",
  OpenAI: "https://platform.openai.com/api-keys",
  Google: "https://aistudio.google.com/apikey",
  OpenRouter: "https://openrouter.ai/keys",
};

export function modelGuide() {
  const spanish =
    "Un modelo de IA redacta las fichas y responde a las preguntas. Buscar funciona sin él. Elige un camino:";
  return element(
    "section",
    { className: "sheet guide" },
    element("h2", {}, say("Primero, conecta un modelo", "First, connect a model")),
    line(
      "",
      say(spanish, "An AI model drafts the cards and answers questions. Search works without one. Choose a way:"),
    ),
    state.problem &&
      line(
        "note",
        state.problem,
        " ",
        button(say("Volver a conectar", "Connect again"), "plain", () => connect({})),
      ),
    way(true, say("Con la clave de un servicio: lo más rápido", "With a service's key: the quickest"), ...withKey()),
    way(false, say("En este ordenador: gratis y privado", "On this computer: free and private"), ...onThisComputer()),
  );
}

const way = (open, title, ...content) =>
  element("details", { open, name: "way" }, element("summary", {}, title), ...content);
const steps = (...each) => element("ol", {}, ...each.map((children) => element("li", {}, ...children)));

async function connect(answers) {
  const model = await call("model", answers);
  tell(say(`Listo: la biblioteca usará ${model}.`, `Done: the library will use ${model}.`));
  await refresh();
  dispatchEvent(new Event("hashchange"));
}

function withKey() {
  const pages = Object.entries(KEY_PAGES)
    .flatMap(([name, href]) => [", ", outside(href, name)])
    .slice(1);
  const placeholder = say("Pega aquí la clave", "Paste the key here");
  const key = element("input", {
    type: "password",
    name: "key",
    required: true,
    autocomplete: "off",
    placeholder,
    ariaLabel: placeholder,
  });
  const provider = choice("provider", [
    ["", say("Detectar el servicio", "Detect the service")],
    ...state.providers.map((name) => [name, name]),
  ]);
  provider.ariaLabel = say("Servicio", "Service");
  const onsubmit = acting((event) => connect(Object.fromEntries(new FormData(event.target))));
  const spanish =
    "El servicio recibe el texto de cada transcripción y cobra por uso, aparte de cualquier suscripción a su chat.";
  return [
    steps(
      [say("Crea una clave de API en uno de estos: ", "Create an API key at one of these: "), ...pages, "."],
      [
        say(
          "Pégala aquí. Se guarda en tu cuenta de este ordenador, fuera de la biblioteca.",
          "Paste it here. It is kept in your account on this computer, outside the library.",
        ),
      ],
    ),
    element("form", { onsubmit }, box("row", key, provider, submit(say("Conectar", "Connect")))),
    line(
      "facts",
      say(
        spanish,
        "The service receives each transcript's text and charges by use, apart from any subscription to its chat.",
      ),
    ),
  ];
}

const onThisComputer = () => [
  steps(
    [say("Instala ", "Install "), outside("https://ollama.com/download", "Ollama"), say(" y ábrelo.", " and open it.")],
    [
      say(
        "En su ventana, descarga un modelo, por ejemplo qwen3:8b (unos 5 GB).",
        "In its window, download a model, such as qwen3:8b (about 5 GB).",
      ),
    ],
    [
      say(
        "Déjalo abierto y vuelve aquí. También sirve LM Studio, con su servidor en marcha.",
        "Leave it open and come back here. LM Studio works too, with its server running.",
      ),
    ],
  ),
  button(say("Ya está: buscar el modelo", "Done: look for the model"), "", () => connect({})),
];
