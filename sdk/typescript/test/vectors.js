import { Guard } from "waybill";

import vectors from "../../testdata/vectors.json" with { type: "json" };

export { vectors };
export const good = vectors.cases.find(({ name }) => name === "a good call").requests[0];

/** Answers for the vectors' gateway, which exists nowhere. */
export async function serveKeys(url) {
  const files = { "jwks.json": JSON.stringify(vectors.jwks), "waybill-log-key": `${vectors.logKey}\n` };
  const file = files[url.replace(`${vectors.gateway}/.well-known/`, "")];
  return new Response(file, { status: file ? 200 : 404 });
}

/** Returns a guard with the vectors' settings, whose clock is `clock.after` seconds past theirs. */
export function newGuard(clock = { after: 0 }, options = {}) {
  const { gateway, audience, maxBodyBytes, replayCapacity } = vectors;
  const now = () => Date.parse(vectors.now) + clock.after * 1000;
  return new Guard({ gateway, audience, maxBodyBytes, replayCapacity, now, ...options });
}

export function guardRequest(request) {
  return { ...request, headers: new Headers(request.headers), body: Buffer.from(request.body) };
}
