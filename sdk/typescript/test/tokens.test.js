import assert from "node:assert/strict";
import { mkdtempDisposable, writeFile } from "node:fs/promises";
import { tmpdir } from "node:os";
import { join } from "node:path";
import { test } from "node:test";

import { decodeJwt } from "jose";
import { jwtFile, TokenSource } from "waybill";

import { agents, chainText, people, startGateway } from "./gateway.js";
import { listen } from "./support.js";

test("a chain begins with a person, an agent, or an agent acting for a person", async (t) => {
  const gateway = await startGateway(t);
  const subjectToken = () => gateway.jwt(people, "dana");
  const assertion = () => gateway.jwt(agents, "nightly");
  for (const jwts of [{ subjectToken }, { assertion }, { subjectToken, assertion }]) {
    const source = new TokenSource({ gateway: `${gateway.url}/`, ...jwts });
    await Promise.all([source.token(), source.token()]);
  }
  assert.deepEqual((await gateway.receipts("BeginChain")).map(chainText), ["dana", "nightly", "dana > nightly"]);
});

test("a JWT's file is read for every exchange, and no failure is kept", async (t) => {
  const gateway = await startGateway(t);
  const file = `${gateway.tokenFile}.jwt`;
  let now = 0;
  const source = new TokenSource({ gateway: gateway.url, assertion: jwtFile(file), now: () => now });
  await assert.rejects(source.token(), { code: "ENOENT" });
  await writeFile(file, "\n");
  await assert.rejects(source.token(), /\.jwt is empty/);
  await writeFile(file, await gateway.jwt("https://stranger.example.com", "first"));
  await assert.rejects(source.token(), { name: "TokenError", code: "invalid_client" });
  for (const name of ["first", "second"]) {
    await writeFile(file, `${await gateway.jwt(agents, name)}\n`);
    assert.equal(decodeJwt(await source.token()).sub, name);
    now += 15 * 60_000 - 20_000;
  }
});

test("a JWT's file may begin with a byte-order mark", async () => {
  await using folder = await mkdtempDisposable(join(tmpdir(), "waybill-"));
  const [file, text] = [join(folder.path, "jwt"), "\ufeffa.b.c\r\n"];
  for (const bytes of [Buffer.from(text), Buffer.from(text, "utf16le"), Buffer.from(text, "utf16le").swap16()]) {
    await writeFile(file, bytes);
    assert.equal(await jwtFile(file)(), "a.b.c");
  }
});

test("the token goes only to the gateway, and one that is refused is replaced", async (t) => {
  const elsewhere = await listen(
    t,
    t.mock.fn((_, response) => response.end()),
  );
  let issued = 0;
  const { url } = await listen(t, (request, response) => {
    const body =
      request.url === "/base/token" ? { access_token: `token-${++issued}`, expires_in: 900 } : request.headers;
    response.writeHead({ "/base/moved": 307, "/base/refused": 401 }[request.url] ?? 200, { Location: elsewhere.url });
    response.end(JSON.stringify(body));
  });
  const source = new TokenSource({ gateway: `${url}/base`, assertion: () => "jwt" });

  for (const outside of [
    elsewhere.url,
    `${elsewhere.url}/base/x`,
    `${url}/basement`,
    `${url}/base/../x`,
    new Request(elsewhere.url),
  ]) {
    await assert.rejects(source.fetch(outside), /only the gateway/);
  }
  assert.equal((await source.fetch(`${url}/base/moved`)).status, 307);
  assert.equal(elsewhere.handle.mock.callCount(), 0);

  const sent = await (
    await source.fetch(new Request(`${url}/base/x`, { headers: { Authorization: "other", Kept: "yes" } }))
  ).json();
  assert.deepEqual([sent.authorization, sent.kept], ["Bearer token-1", "yes"]);
  await source.fetch(`${url}/base/refused`);
  assert.equal(await source.token(), "token-2");
});

test("a dot segment behind an encoded slash cannot take a token out of the gateway's path", async (t) => {
  t.mock.method(globalThis, "fetch", () => assert.fail("nothing may be sent"));
  const tokens = new TokenSource({ gateway: "https://gateway.example.com/edge", assertion: () => "own" });
  await assert.rejects(tokens.fetch(`${tokens.gateway}/..%2Fother`), /calls only the gateway/);
});

test("a stalled exchange lets an aborted request go, and is given up in the end", { timeout: 10_000 }, async (t) => {
  const { url } = await listen(t, (_, response) => response.end('{"access_token": "token", "expires_in": 900}'));
  const [caller, deadline] = [new AbortController(), new AbortController()];
  const timeout = t.mock.method(AbortSignal, "timeout", () => deadline.signal);
  const jwts = [new Promise(() => {}), "jwt"];
  const source = new TokenSource({ gateway: url, assertion: () => jwts.shift() });
  const [patient, hasty] = [source.token(), source.fetch(url, { signal: caller.signal })];
  caller.abort(new Error("left"));
  await assert.rejects(hasty, /left/);
  deadline.abort(new Error("too slow"));
  await assert.rejects(patient, /too slow/);
  timeout.mock.restore();
  assert.equal(await source.token(), "token");
});
