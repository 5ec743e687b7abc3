import { once } from "node:events";
import type { IncomingMessage, ServerResponse } from "node:http";

import { GuardError } from "./errors.js";
import type { Guard, GuardRequest } from "./guard.js";

/** Middleware for Express or node:http. It calls next, with no argument, only for a request that may be served. */
export type Middleware = (request: IncomingMessage, response: ServerResponse, next: () => unknown) => void;

/**
 * Returns a guard as middleware, which must come before any body parser. What
 * follows it runs as the current call, and finds no token in the headers or the body.
 */
export function middleware(guard: Guard): Middleware {
  return (incoming, response, next) => {
    const request = describe(incoming);
    if (guard.isPublic(request)) {
      hideCredentials(incoming);
      next();
      return;
    }
    void guard.check(request).then(
      (call) => {
        hideCredentials(incoming);
        restoreBody(incoming, call.body);
        call.run(next);
      },
      (error: unknown) => {
        incoming.resume();
        refuse(response, error);
      },
    );
  };
}

function describe(incoming: IncomingMessage & { originalUrl?: string }): GuardRequest {
  return {
    method: incoming.method ?? "",
    // Express takes the mount point off `url`.
    target: incoming.originalUrl ?? incoming.url ?? "",
    // `headers` would drop a second Authorization.
    headers: { get: (name) => incoming.headersDistinct[name]?.join(", ") },
    body: borrowBody(incoming),
  };
}

/** Yields the body but never reads past it, which would end the stream before the body could be put back. */
async function* borrowBody(incoming: IncomingMessage): AsyncGenerator<Buffer> {
  if (incoming.readableDidRead) {
    throw new GuardError(
      "body_mismatch",
      "something read the body before the guard; put the guard before any body parser",
    );
  }
  while (incoming.readableLength > 0 || !incoming.complete) {
    if (incoming.readableLength > 0) {
      yield incoming.read(incoming.readableLength) as Buffer;
    } else if (incoming.destroyed) {
      throw new Error("the connection closed");
    } else {
      await once(incoming, "readable");
    }
  }
}

/** Takes the session token and the proof out of each of Node's three views of the headers. */
function hideCredentials(incoming: IncomingMessage): void {
  for (const view of [incoming.headers, incoming.headersDistinct]) {
    delete view.authorization;
    delete view["waybill-receipt"];
  }
  incoming.rawHeaders = incoming.rawHeaders.filter(
    (_, i, raw) => !/^(authorization|waybill-receipt)$/i.test(raw[i - (i % 2)] ?? ""),
  );
}

function restoreBody(incoming: IncomingMessage, body: Uint8Array): void {
  if (body.length > 0) {
    incoming.unshift(body);
    // The MCP SDK's transport refuses a stream that has been read from, and takes this in its place.
    Object.assign(incoming, { rawBody: body });
  }
}

function refuse(response: ServerResponse, error: unknown): void {
  const { status, code, message } =
    error instanceof GuardError
      ? error
      : { status: 500, code: "internal_error", message: "the guard could not check the request" };
  response.writeHead(status, {
    "Content-Type": "application/json",
    ...(status === 401 && { "WWW-Authenticate": "Bearer" }),
  });
  response.end(JSON.stringify({ error: code, error_description: message }));
}
