import assert from "node:assert/strict";
import { test } from "node:test";
import { setTimeout } from "node:timers/promises";

import { ClientFactory, JsonRpcTransportFactory, RestTransportFactory } from "@a2a-js/sdk/client";
import { BaseLlm, FunctionTool, InMemoryRunner, LlmAgent, setLogger } from "@google/adk";
import { currentCall, TokenSource } from "waybill";
import { authorizeTools, GatewayToolset, remoteAgent, toA2a } from "waybill/adk";
import { z } from "zod";

import { allow, chainText, everyAgent, startGateway } from "./gateway.js";
import { startTools, userMessage } from "./peers.js";
import { anyJwt, barrier, listen } from "./support.js";

setLogger(null);

/** Calls the tool that choose gives for the user's text, then repeats the tool's answer. */
class ScriptedModel extends BaseLlm {
  requests = [];

  constructor(choose) {
    super({ model: "scripted" });
    this.choose = choose;
  }

  async *generateContentAsync({ contents, config }) {
    this.requests.push({ contents, config });
    const [{ text, functionResponse }] = contents.at(-1).parts;
    const part = functionResponse
      ? { text: JSON.stringify(functionResponse.response) }
      : { functionCall: await this.choose(text) };
    yield { content: { role: "model", parts: [part] } };
  }
}

/** Serves agents at /NAME, and returns all that they write, as it is before the gateway scrubs it. */
async function publish(t, gateway, ...served) {
  const site = await listen(t);
  const apps = {};
  for (const [agent, delegation] of served) {
    apps[agent.name] = await toA2a(agent, { gateway: gateway.url, audience: `${site.url}/${agent.name}`, delegation });
  }
  const writes = [];
  site.handle = (request, response) => {
    writes.push(t.mock.method(response, "write"), t.mock.method(response, "end"));
    apps[request.url.split("/")[1]](request, response);
  };
  const listed = Object.keys(apps).map((name) => ({ name, guarded: true }));
  await gateway.apply(
    { bridge: { name: "ops", gateway: "default", agentHost: site.url, agents: listed } },
    allow("agents", everyAgent),
  );
  return {
    url: site.url,
    written: () => writes.flatMap(({ mock }) => mock.calls.map((call) => String(call.arguments[0]))).join(""),
  };
}

function connect(via, name, Transport = JsonRpcTransportFactory) {
  return new ClientFactory({ transports: [new Transport({ fetchImpl: via.fetch })] }).createFromUrl(
    `${via.gateway}/a2a/ops/agents/${name}/`,
  );
}

function streamed(client, params) {
  return Array.fromAsync(client.sendMessageStream(params));
}

async function startChain(t, pause = () => {}) {
  const gateway = await startGateway(t);
  await startTools(t, gateway);
  const [forFront, forBack] = [gateway.delegation("front"), gateway.delegation("back")];
  const models = [
    new ScriptedModel(async () => (await pause(), { name: "transfer_to_agent", args: { agent_name: "back" } })),
    new ScriptedModel(() => ({ name: "whoami", args: {} })),
  ];
  const front = new LlmAgent({
    name: "front",
    model: models[0],
    subAgents: [remoteAgent(forFront, { name: "back", bridge: "ops" })],
  });
  const back = new LlmAgent({ name: "back", model: models[1], tools: [new GatewayToolset(forBack, "tools")] });
  return { gateway, models, ...(await publish(t, gateway, [front, forFront], [back, forBack])) };
}

test("fifty people at once each get their own chain through two ADK agents to a tool", async (t) => {
  const names = Array.from({ length: 50 }, (_, i) => `person-${i}`);
  const { gateway } = await startChain(t, barrier(names.length));
  const ask = async (name, i) => {
    const client = await connect(gateway.person(name), "front");
    const reply = i % 2 ? await client.sendMessage(userMessage("hi")) : await streamed(client, userMessage("hi"));
    return [...new Set(JSON.stringify(reply).match(/person-\d+[ >a-z]*/g))].sort();
  };
  const chains = names.map((name) => `${name} > front > back`);
  // The bare name is from ADK's user id, which each reply's metadata holds.
  const named = names.map((name, i) => [name, chains[i]]);
  assert.deepEqual(await Promise.all(names.map(ask)), named);
  assert.deepEqual((await gateway.receipts("tools/call")).map(chainText).sort(), chains.toSorted());
});

test("no token reaches a model, a task's history or a reply, on either binding", async (t) => {
  const { gateway, models, written } = await startChain(t);
  for (const Transport of [JsonRpcTransportFactory, RestTransportFactory]) {
    const client = await connect(gateway.person("dana"), "front", Transport);
    const [task] = await streamed(client, userMessage("hi", { metadata: { kept: "as sent" } }));
    await client.sendMessage({ ...userMessage("x".repeat(200_000)), configuration: { blocking: true } });
    const { history } = await client.getTask({ id: task.id, historyLength: 10 });
    assert.deepEqual(history[0].metadata, { kept: "as sent" });
  }
  assert.deepEqual((await gateway.receipts("tools/call")).map(chainText), Array(4).fill("dana > front > back"));
  assert.match(written(), /as sent/);
  assert.doesNotMatch(written() + JSON.stringify(models.map(({ requests }) => requests)), anyJwt);
});

test("a chain can be carried on after an early reply, but not after its invocation", async (t) => {
  const gateway = await startGateway(t);
  await startTools(t, gateway);
  const delegation = gateway.delegation("desk");
  const replied = barrier(2);
  let call;
  const model = new ScriptedModel(async () => {
    call = currentCall();
    await replied();
    return { name: "whoami", args: {} };
  });
  await publish(t, gateway, [
    new LlmAgent({ name: "desk", model, tools: [new GatewayToolset(delegation, "tools")] }),
    delegation,
  ]);

  const client = await connect(gateway.person("dana"), "desk");
  const { id } = await client.sendMessage({ ...userMessage("hi"), configuration: { blocking: false } });
  const events = [];
  for await (const event of client.resubscribeTask({ id })) {
    events.push(event);
    void replied();
  }
  assert.match(JSON.stringify(events), /dana > desk/);
  await assert.rejects(
    call.run(() => delegation.token()),
    /has ended/,
  );
  await assert.rejects(call.authorize("read"), /has ended/);
});

test("each MCP session that an invocation opens is ended", { timeout: 30_000 }, async (t) => {
  const { gateway } = await startChain(t);
  await (await connect(gateway.person("dana"), "back")).sendMessage(userMessage("hi"));
  const chains = async (operation) => (await gateway.receipts(operation)).map(chainText);
  const opened = await chains("initialize");
  assert.equal(opened[0], "dana > back");
  while ((await chains("DELETE")).length < opened.length) await setTimeout(20, undefined, { signal: t.signal });
  assert.deepEqual(await chains("DELETE"), opened);
});

test("an agent is served behind a proxy that strips its audience's path", async (t) => {
  const gateway = await startGateway(t);
  const site = await listen(t);
  const url = `${site.url}/agents/desk`;
  const tools = [new FunctionTool({ name: "whoami", description: "", execute: () => chainText(currentCall()) })];
  const agent = new LlmAgent({ name: "desk", model: new ScriptedModel(() => ({ name: "whoami", args: {} })), tools });
  const app = await toA2a(agent, { gateway: gateway.url, audience: url });
  site.handle = (request, response) =>
    app(Object.assign(request, { url: request.url.replace("/agents/desk", "") }), response);
  await gateway.apply(
    { bridge: { name: "ops", gateway: "default", agents: [{ name: "desk", url }] } },
    allow("agents", everyAgent),
  );
  const client = await connect(gateway.person("dana"), "desk");
  assert.match(JSON.stringify(await client.sendMessage(userMessage("hi"))), /dana/);
});

test("a remote agent is called over plain HTTP if a mesh encrypts it", async (t) => {
  const gateway = "http://192.0.2.1";
  const url = `${gateway}/a2a/ops/agents/back`;
  // This gateway exists nowhere: fetch answers for it.
  t.mock.method(globalThis, "fetch", async (target, { body }) => {
    if (String(target).endsWith("/token")) return Response.json({ access_token: "token", expires_in: 60 });
    if (!body) return Response.json({ url, capabilities: { streaming: false } });
    const result = { ...userMessage("pong").message, role: "agent" };
    return Response.json({ jsonrpc: "2.0", id: JSON.parse(body).id, result });
  });
  const tokens = new TokenSource({ gateway, behindTls: true, assertion: () => "jwt" });
  const runner = new InMemoryRunner({ agent: remoteAgent(tokens, { name: "back", bridge: "ops" }) });
  const newMessage = { role: "user", parts: [{ text: "ping" }] };
  const [{ errorMessage, content }] = await Array.fromAsync(runner.runEphemeral({ userId: "dana", newMessage }));
  assert.equal(errorMessage ?? content.parts[0].text, "pong");
});

test("a call that goes round the gateway gets the card and nothing else", async (t) => {
  const { url, models } = await startChain(t);
  assert.equal((await fetch(`${url}/front/.well-known/agent-card.json`)).status, 200);
  for (const path of ["jsonrpc", "rest/v1/message:send"]) {
    assert.equal((await fetch(`${url}/front/${path}`, { method: "POST", body: "{}" })).status, 401);
  }
  assert.deepEqual(models[0].requests, []);
});

test("authorizeTools runs a tool only if it is allowed or exempt", async (t) => {
  const gateway = await startGateway(t);
  const ran = [];
  const names = ["read", "close", "clock", "unlisted", "broken"];
  const tools = names.map(
    (name) =>
      new FunctionTool({
        name,
        description: name,
        parameters: z.object({ id: z.number() }),
        execute: () => ran.push(name),
      }),
  );
  const beforeToolCallback = authorizeTools({
    read: ({ id }) => ({ skill: "read-incident", resource: `incident/${id}` }),
    close: ({ id }) => ({ action: "write", resource: `incident/${id}` }),
    clock: "exempt",
    broken: ({ missing }) => ({ resource: missing.id }),
  });
  await publish(t, gateway, [
    new LlmAgent({
      name: "desk",
      model: new ScriptedModel((name) => ({ name, args: { id: 7 } })),
      tools,
      beforeToolCallback,
    }),
  ]);
  await gateway.apply(allow("agents", everyAgent, { skills: ["read-incident"] }));

  const client = await connect(gateway.person("dana"), "desk");
  const replies = {};
  for (const name of names) replies[name] = JSON.stringify(await client.sendMessage(userMessage(name)));

  const asked = await gateway.receipts("Authorize");
  assert.deepEqual(ran, ["read", "clock"]);
  assert.deepEqual(
    asked.map(({ skill, action, resource, outcome }) => [skill, action, resource, outcome]),
    [
      ["read-incident", "", "incident/7", "allow"],
      ["close", "write", "incident/7", "deny"],
      ["unlisted", "", "", "deny"],
    ],
  );
  assert.ok(replies.close.includes(asked[1].id));
});
