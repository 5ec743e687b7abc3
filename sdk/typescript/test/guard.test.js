import assert from "node:assert/strict";
import { once } from "node:events";
import { request } from "node:http";
import { text } from "node:stream/consumers";
import { test } from "node:test";
import { inspect } from "node:util";

import express from "express";
import { authorize, currentCall, Guard, middleware } from "waybill";

import { anyJwt, listen, send } from "./support.js";
import { good, guardRequest, newGuard, serveKeys, vectors } from "./vectors.js";

const unreachable = () => Promise.reject(new TypeError("fetch failed"));
const named = ({ issuer, subject }) => ({ iss: issuer, sub: subject });

async function report(request, response) {
  const body = await text(request);
  try {
    const { receipt, subject, actor, chain } = currentCall();
    const verified = { receiptId: receipt.id, subject: named(subject), actor: named(actor), chain: chain.map(named) };
    response.end(JSON.stringify({ code: "ok", verified, body }));
  } catch {
    response.end(JSON.stringify({ code: "public", body }));
  }
}

const frameworks = {
  "node:http": (guarded) => (request, response) => guarded(request, response, () => report(request, response)),
  Express: (guarded) => express().use(guarded, report),
};

for (const [framework, mount] of Object.entries(frameworks)) {
  for (const { name, requests, keysUnavailable } of vectors.cases) {
    test(`${framework}: ${name}`, async (t) => {
      t.mock.method(globalThis, "fetch", keysUnavailable ? unreachable : serveKeys);
      const clock = { after: 0 };
      const { url } = await listen(t, mount(middleware(newGuard(clock))));
      for (const request of requests) {
        clock.after = request.after ?? 0;
        const { status, headers, body } = await send(url, request);
        assert.deepEqual([body.error ?? body.code, status], [request.code, request.status]);
        assert.deepEqual(body.verified, request.verified);
        assert.equal(headers["www-authenticate"], status === 401 ? "Bearer" : undefined);
        assert.equal(body.body, status === 200 ? request.body : undefined);
        assert.doesNotMatch(body.error_description ?? "", anyJwt);
      }
    });
  }
}

test("the guard checks the whole path under an Express mount point", async (t) => {
  t.mock.method(globalThis, "fetch", serveKeys);
  const { url } = await listen(t, express().use("/other", middleware(newGuard()), report));
  assert.equal((await send(url, { ...good, target: `/other${good.target}` })).body.error, "path_mismatch");
});

test("a header that is sent twice fails its check", async (t) => {
  t.mock.method(globalThis, "fetch", serveKeys);
  const { url } = await listen(t, express().use(middleware(newGuard()), report));
  for (const [name, code] of [
    ["Authorization", "invalid_token"],
    ["Waybill-Receipt", "malformed_proof"],
  ]) {
    const headers = { ...good.headers, [name]: [good.headers[name], good.headers[name]] };
    assert.equal((await send(url, { ...good, headers })).body.error, code);
  }
});

test("a body parser before the guard is refused by name", async (t) => {
  t.mock.method(globalThis, "fetch", serveKeys);
  const { url } = await listen(t, express().use(express.json(), middleware(newGuard()), report));
  assert.match((await send(url, good)).body.error_description, /before any body parser/);
});

test("a body that is cut off uses up nothing, and one that comes in pieces is served", async (t) => {
  t.mock.method(globalThis, "fetch", serveKeys);
  const guard = newGuard();
  const check = t.mock.method(guard, "check");
  const app = express().use(middleware(guard), report);
  const site = await listen(t);
  const begin = async () => {
    const outgoing = request(site.url + good.target, { method: "POST", headers: good.headers }).on("error", () => {});
    await new Promise((arrived) => {
      site.handle = (...exchange) => arrived(app(...exchange));
      outgoing.write(good.body.slice(0, 10));
    });
    return outgoing;
  };

  (await begin()).destroy();
  await assert.rejects(check.mock.calls[0].result, { code: "body_mismatch" });
  const [response] = await once((await begin()).end(good.body.slice(10)), "response");
  assert.equal(JSON.parse(await text(response)).body, good.body);
});

test("a body that outlasts its receipt is refused", async (t) => {
  t.mock.method(globalThis, "fetch", serveKeys);
  const clock = { after: 0 };
  async function* slowly() {
    clock.after = 60;
    yield Buffer.from(good.body);
  }
  await assert.rejects(newGuard(clock).check({ ...guardRequest(good), body: slowly() }), { code: "receipt_expired" });
});

test("of twenty copies sent at once one gets in, after one fetch of each key", async (t) => {
  const fetch = t.mock.method(globalThis, "fetch", serveKeys);
  const guard = newGuard();
  const results = await Promise.allSettled(Array.from({ length: 20 }, () => guard.check(guardRequest(good))));
  assert.deepEqual(results.map(({ reason }) => reason?.code ?? "ok").sort(), ["ok", ...Array(19).fill("replayed")]);
  assert.equal(fetch.mock.callCount(), 2);
});

test("the log's key is fetched only once", async (t) => {
  const fetch = t.mock.method(globalThis, "fetch", serveKeys);
  const clock = { after: 0 };
  const guard = newGuard(clock);
  await guard.check(guardRequest(good));
  clock.after = 360;
  await assert.rejects(guard.check(guardRequest(good)), { code: "token_expired" });
  assert.equal(fetch.mock.callCount(), 3);
});

test("keys are fetched at most once in five seconds, and kept while fetching fails", async (t) => {
  const fetch = t.mock.method(globalThis, "fetch", unreachable);
  const clock = { after: 0 };
  const guard = newGuard(clock, { logKey: vectors.logKey });
  const at = async (after) => {
    clock.after = after;
    const code = await guard.check(guardRequest(good)).then(
      () => "ok",
      (error) => error.code,
    );
    return [code, fetch.mock.callCount()];
  };
  assert.deepEqual(await at(0), ["keys_unavailable", 1]);
  fetch.mock.mockImplementation(async () => Response.json({ keys: [] }));
  assert.deepEqual(await at(4), ["keys_unavailable", 1]);
  assert.deepEqual(await at(5), ["invalid_token", 2]);
  fetch.mock.mockImplementation(serveKeys);
  assert.deepEqual(await at(10), ["ok", 3]);
  assert.deepEqual(await at(20), ["replayed", 3]);
  fetch.mock.mockImplementation(unreachable);
  assert.deepEqual(await at(310), ["token_expired", 4]);
});

test("a stalled fetch of the keys is logged, and holds one request for five seconds", async (t) => {
  const fetch = t.mock.method(globalThis, "fetch", serveKeys);
  const [warn, timeout] = [t.mock.method(console, "warn", () => {}), t.mock.method(AbortSignal, "timeout")];
  const clock = { after: 0 };
  const guard = newGuard(clock, { logKey: vectors.logKey });
  await guard.check(guardRequest(good));
  fetch.mock.mockImplementation(async () => {
    clock.after += timeout.mock.calls.at(-1).arguments[0] / 1000;
    throw new Error("timed out");
  });
  clock.after = 310;
  await assert.rejects(guard.check(guardRequest(good)), { code: "token_expired" });
  await assert.rejects(guard.check(guardRequest(good)), { code: "token_expired" });
  assert.equal(clock.after, 315);
  assert.match(inspect(warn.mock.calls[0].arguments), /cannot fetch the gateway's keys[^]*timed out/);
});

test("a request whose key is known does not wait for another's fetch", async (t) => {
  const fetch = t.mock.method(globalThis, "fetch", serveKeys);
  const clock = { after: 0 };
  const guard = newGuard(clock);
  await guard.check(guardRequest(good));
  fetch.mock.mockImplementation(() => new Promise(() => {}));
  clock.after = 310;
  void guard.check(guardRequest(good));
  await assert.rejects(guard.check(guardRequest(good)), { code: "token_expired" });
});

test("logging a call or its headers shows no token", async (t) => {
  t.mock.method(globalThis, "fetch", serveKeys);
  const log = ({ headers, headersDistinct, rawHeaders }, response) =>
    response.json(inspect([currentCall(), headers, headersDistinct, rawHeaders], { depth: null, showHidden: true }));
  const { url } = await listen(t, express().use(middleware(newGuard()), log));
  const { body } = await send(url, good);
  assert.match(body, /dana[^]*'Content-Type',\s+'application\/json'/);
  assert.doesNotMatch(body, anyJwt);
  assert.ok(!body.includes(good.headers["Waybill-Receipt"]));
});

test("a request for the card shows no token either", async (t) => {
  const log = ({ rawHeaders }, response) => response.json(rawHeaders.join());
  const { url } = await listen(t, express().use(middleware(newGuard()), log));
  const { body } = await send(url, { ...good, method: "GET", target: "/.well-known/agent-card.json", body: "" });
  assert.doesNotMatch(body, anyJwt);
});

test("authorize fails outside a call, and when the gateway gives no allow", async (t) => {
  const fetch = t.mock.method(globalThis, "fetch", serveKeys);
  await assert.rejects(authorize("close-incident"), /no verified call/);
  const call = await newGuard().check(guardRequest(good));
  await assert.rejects(call.authorize(""), /needs a skill/);
  for (const answer of [unreachable, async () => Response.json({}), async () => new Response("", { status: 503 })]) {
    fetch.mock.mockImplementation(answer);
    await assert.rejects(call.authorize("drop-everything"));
  }
});

test("bad settings are refused at once", () => {
  assert.throws(() => new Guard({ audience: vectors.audience }), /gateway must be/);
  assert.throws(() => new Guard({ gateway: vectors.gateway, audience: "incident:8080" }), /audience must be/);
  assert.throws(() => newGuard(undefined, { logKey: "" }), /verifier key/);
  assert.throws(() => newGuard(undefined, { maxBodyBytes: NaN }), /maxBodyBytes/);
});
