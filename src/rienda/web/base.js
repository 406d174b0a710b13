// What the pages' scripts share: building elements, and talking to the server with the link's token.

/** A new element. Strings among `children` become text, never markup. */
export function element(tag, properties = {}, ...children) {
  const node = Object.assign(document.createElement(tag), properties);
  node.append(...children.filter((child) => child || child === 0));
  return node;
}

/** The server answered, and said no. The message is the server's. */
export class Refused extends Error {
  constructor(status, message) {
    super(message);
    this.status = status;
  }
}

/** Asks the server: a POST if there is a `body`, which is sent as JSON. */
export async function request(path, { token, body, signal } = {}) {
  const headers = token ? { Authorization: `Bearer ${token}` } : {};
  const posted = body === undefined ? {} : { method: "POST", body: JSON.stringify(body) };
  if (posted.body) headers["Content-Type"] = "application/json";
  const response = await fetch(path, { headers, signal, ...posted });
  if (!response.ok) throw new Refused(response.status, await response.text());
  return response;
}

/** Yields each whole event of a response as {id, data}. `data` is undefined in a keep-alive. */
export async function* events(response) {
  const reader = response.body.pipeThrough(new TextDecoderStream()).getReader();
  let rest = "";
  for (let chunk = await reader.read(); !chunk.done; chunk = await reader.read()) {
    const frames = (rest + chunk.value).split("\n\n");
    rest = frames.pop();
    for (const frame of frames) {
      const lines = frame.split("\n");
      const field = (name) => lines.find((line) => line.startsWith(`${name}: `))?.slice(name.length + 2);
      const data = field("data");
      yield { id: field("id"), data: data && JSON.parse(data) };
    }
  }
}
