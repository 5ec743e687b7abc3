import assert from "node:assert/strict";
import { text } from "node:stream/consumers";
import { test } from "node:test";

import { Client } from "@modelcontextprotocol/sdk/client/index.js";
import { StreamableHTTPClientTransport } from "@modelcontextprotocol/sdk/client/streamableHttp.js";
import { decodeJwt } from "jose";
import { authorize, currentCall, declareExtensions, Guard, middleware } from "waybill";

import { agents, allow, chainText, everyAgent, startGateway } from "./gateway.js";
import { startTools } from "./peers.js";
import { anyJwt, barrier, listen } from "./support.js";

const plainSend = '{"message":{"messageId":"m","role":"ROLE_USER","parts":[{"text":"hi"}]}}';

/** Publishes a bare A2A 1.0 agent. Its `run` sends it a body, and returns what work gives inside that call. */
async function startAgent(t, { declares = true, settings = { guarded: true }, scope } = {}) {
  const gateway = await startGateway(t);
  const site = await listen(t);
  const clock = { ahead: 0 };
  const delegation = gateway.delegation("triage");
  const guarded = middleware(
    new Guard({ gateway: gateway.url, audience: site.url, now: () => Date.now() + clock.ahead }),
  );
  const supportedInterfaces = ["HTTP+JSON", "JSONRPC"].map((protocolBinding) => ({
    url: site.url,
    protocolBinding,
    protocolVersion: "1.0",
  }));
  const card = declareExtensions({ name: "triage", supportedInterfaces }, declares ? delegation.identity : undefined);
  const jobs = new Map();
  site.handle = (request, response) =>
    guarded(request, response, async () => {
      response.setHeader("Content-Type", "application/json");
      if (request.method === "GET") return response.end(JSON.stringify(card));
      await jobs.get(currentCall().subject.subject)(await text(request));
      const result = { message: { messageId: "r", role: "ROLE_AGENT", parts: [{ text: "done" }] } };
      response.end(JSON.stringify(request.url === "/" ? { jsonrpc: "2.0", id: 1, result } : result));
    });
  await gateway.apply(
    { bridge: { name: "ops", gateway: "default", agents: [{ name: "triage", url: site.url, ...settings }] } },
    allow("agents", everyAgent, scope),
  );

  async function run(person, work, body = plainSend, route = "/message:send") {
    let result;
    jobs.set(person, (received) => Promise.allSettled([(result = (async () => work(received))())]));
    const headers = { "Content-Type": "application/json", "A2A-Version": "1.0" };
    const response = await gateway
      .person(person)
      .fetch(`${gateway.url}/a2a/ops/agents/triage${route}`, { method: "POST", headers, body });
    assert.match(await response.text(), /"done"/);
    return result;
  }
  return { gateway, delegation, clock, run };
}

async function whoami(via, padding) {
  const client = new Client({ name: "test", version: "1" });
  await client.connect(new StreamableHTTPClientTransport(new URL(`${via.gateway}/mcp/tools`), { fetch: via.fetch }));
  const { content } = await client.callTool({ name: "whoami", arguments: { padding } });
  await client.close();
  return content[0].text;
}

test("fifty concurrent invocations each send only their own chain", async (t) => {
  const { gateway, delegation, run } = await startAgent(t);
  await startTools(t, gateway);
  const names = Array.from({ length: 50 }, (_, i) => `person-${i}`);
  const allArrived = barrier(names.length);
  const chains = await Promise.all(names.map((name) => run(name, () => allArrived().then(() => whoami(delegation)))));

  assert.deepEqual(
    chains,
    names.map((name) => `${name} > triage`),
  );
  assert.deepEqual((await gateway.receipts("tools/call")).map(chainText).sort(), chains.toSorted());
  assert.equal((await gateway.receipts("ExtendChain")).length, names.length);
});

test("a body of megabytes reaches a stock MCP server", async (t) => {
  const gateway = await startGateway(t);
  await startTools(t, gateway);
  assert.equal(await whoami(gateway.person("dana"), "é".repeat(1 << 20)), "dana");
});

test("the subject token is taken out however the caller lays out its message", async (t) => {
  const { delegation, run } = await startAgent(t);
  const message = (metadata) =>
    `{"messageId":"m","role":"ROLE_USER","parts":[{"text":"é \\"subject_token\\":"}],"metadata":${metadata}}`;
  const decoy = message('{"subject_token":"decoy"}');
  const layouts = {
    "{}": {},
    '{"a":1}': { a: 1 },
    '{"subject_token":"mine"}': {},
    '{"subject_token" :\n"mine" , "a":1}': { a: 1 },
    '{"a":1 ,\t"subject_token":null }': { a: 1 },
    '{"a":1,"subject\\u005ftoken":"mine","b":{"subject_token":2}}': { a: 1, b: { subject_token: 2 } },
  };
  for (const [sent, left] of Object.entries(layouts)) {
    const bindings = [
      ["/message:send", `{"params":{"message":${decoy}},"message":${message(sent)}}`, (body) => body.message],
      [
        "",
        `{"jsonrpc":"2.0","id":1,"method":"SendMessage","params":{"message":${message(sent)}}}`,
        (body) => body.params.message,
      ],
    ];
    for (const [route, body, messageOf] of bindings) {
      const [received, token] = await run(
        "dana",
        async (received) => [received, await delegation.token()],
        body,
        route,
      );
      assert.doesNotMatch(received, anyJwt);
      assert.deepEqual(messageOf(JSON.parse(received)), JSON.parse(message(JSON.stringify(left))));
      assert.equal(decodeJwt(token).sub, "dana");
    }
  }
});

test("the token is redeemed on first use and again on expiry, even after the reply", async (t) => {
  const { gateway, delegation, clock, run } = await startAgent(t);
  const call = await run("dana", currentCall);
  const token = () => call.run(() => delegation.token());
  assert.equal((await gateway.receipts("ExtendChain")).length, 0);
  const first = await token();
  assert.equal(await token(), first);
  clock.ahead = 15 * 60_000;
  assert.notEqual(await token(), first);
  assert.deepEqual((await gateway.receipts("ExtendChain")).map(chainText), ["dana > triage", "dana > triage"]);
});

test("an agent never falls back to its own identity", async (t) => {
  const { gateway, delegation, run } = await startAgent(t, { declares: false });
  await assert.rejects(delegation.fetch(`${gateway.url}/mcp/tools`), /no verified call/);
  await assert.rejects(
    run("dana", () => delegation.fetch(`${gateway.url}/mcp/tools`)),
    /no subject token/,
  );
  assert.deepEqual((await gateway.receipts("BeginChain")).map(chainText), ["dana"]);
});

test("another agent's JWT cannot redeem the token", async (t) => {
  const { gateway, run } = await startAgent(t);
  const impostor = gateway.delegation("triage", () => gateway.jwt(agents, "other"));
  const error = await run("dana", () => impostor.token().catch((error) => error));
  const [receipt] = await gateway.receipts("ExtendChain");
  assert.deepEqual([error.name, error.receiptId, receipt.outcome], ["TokenError", receipt.id, "deny"]);
});

test("authorize asks the gateway, which records each answer under the hop", async (t) => {
  const { gateway, run } = await startAgent(t, { scope: { skills: ["read"], resources: ["incident/*"] } });
  const denial = await run("dana", async () => {
    await authorize("read", "get", "incident/1");
    return authorize("close", "put", "incident/1").catch((error) => error);
  });
  const [hop] = await gateway.receipts("SendMessage");
  const asked = await gateway.receipts("Authorize");
  assert.deepEqual(
    asked.map((receipt) => [receipt.parentId, receipt.skill, receipt.action, receipt.resource, receipt.outcome]),
    [
      [hop.id, "read", "get", "incident/1", "allow"],
      [hop.id, "close", "put", "incident/1", "deny"],
    ],
  );
  assert.deepEqual([denial.name, denial.reason, denial.receiptId], ["DeniedError", asked[1].reason, asked[1].id]);
});

test("authorize uses the hop's receipt only while it lasts and names the very facts", async (t) => {
  const { gateway, clock, run } = await startAgent(t, {
    settings: { facts: { skill: "'read'", resource: "'incident/1'" } },
  });
  const call = await run("dana", currentCall);
  const askedAfter = async (...facts) =>
    call.authorize(...facts).then(async () => (await gateway.receipts("Authorize")).length);
  assert.equal(await askedAfter("read", "", "incident/1"), 0);
  assert.equal(await askedAfter("read", "", "incident/2"), 1);
  assert.equal(await askedAfter("read", "get", "incident/1"), 2);
  clock.ahead = 60_000;
  assert.equal(await askedAfter("read", "", "incident/1"), 3);
});

test("declaring extensions keeps a card's others, and can be done twice", () => {
  const card = { capabilities: { streaming: true, extensions: [{ uri: "urn:other" }] } };
  const identity = { issuer: agents, subject: "triage" };
  const { capabilities } = declareExtensions(declareExtensions(card, identity), identity);
  assert.deepEqual(
    capabilities.extensions.map(({ params }) => params),
    [undefined, undefined, { actor_identity: { iss: agents, sub: "triage" } }],
  );
  assert.deepEqual([capabilities.streaming, card.capabilities.extensions.length], [true, 1]);
});
