import { once } from "node:events";
import { createServer, request } from "node:http";
import { text } from "node:stream/consumers";

export const anyJwt = /eyJ[\w-]+\.[\w-]+\.[\w-]+/;

/** Starts an HTTP server on loopback for the length of a test. Its `handle` can be set later. */
export async function listen(t, handle) {
  const site = { handle };
  const server = createServer((request, response) => site.handle(request, response)).listen(0, "127.0.0.1");
  await once(server, "listening");
  t.after(() => server.close().closeAllConnections());
  return Object.assign(site, { url: `http://127.0.0.1:${server.address().port}` });
}

/** Sends a request exactly as given, which fetch would tidy up. */
export async function send(url, { method, target, headers, body }) {
  const outgoing = request(url, {
    method,
    path: target,
    headers: { "Content-Length": Buffer.byteLength(body), ...headers },
  });
  const [response] = await once(outgoing.end(body), "response");
  return { status: response.statusCode, headers: response.headers, body: JSON.parse(await text(response)) };
}

/** Returns a function whose promises resolve once it has been called count times. */
export function barrier(count) {
  const { promise, resolve } = Promise.withResolvers();
  return () => {
    if (--count === 0) resolve();
    return promise;
  };
}
