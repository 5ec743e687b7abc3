import assert from "node:assert/strict";
import { randomUUID } from "node:crypto";
import { test } from "node:test";
import { inspect } from "node:util";

import { AgentCard, SendMessageRequest, Task, TaskStatusUpdateEvent } from "@a2a-js/sdk-1";
import { ClientFactory, JsonRpcTransportFactory, RestTransportFactory } from "@a2a-js/sdk-1/client";
import { AgentEvent, DefaultRequestHandler, InMemoryTaskStore } from "@a2a-js/sdk-1/server";
import { agentCardHandler, jsonRpcHandler, restHandler, UserBuilder } from "@a2a-js/sdk-1/server/express";
import express from "express";
import { decodeJwt } from "jose";
import { authorize, currentCall, declareExtensions, Guard, middleware } from "waybill";

import { allow, everyAgent, startGateway } from "./gateway.js";
import { anyJwt, barrier, listen } from "./support.js";

/** Publishes a stock A2A 1.0 server behind the guard. Each task waits for input, having said what work gave. */
async function startAgent(t, work) {
  const gateway = await startGateway(t);
  const site = await listen(t);
  const delegation = gateway.delegation("desk");
  const seen = [];
  async function execute(context, bus) {
    const { taskId, contextId, userMessage } = context;
    seen.push(inspect(context, { depth: null }));
    const task = context.task ?? Task.fromJSON({ id: taskId, contextId, status: { state: "TASK_STATE_WORKING" } });
    bus.publish(AgentEvent.task({ ...task, history: [userMessage] }));
    const text = await work(userMessage.parts[0].content.value, delegation).catch((error) => error.message);
    const message = { messageId: randomUUID(), role: "ROLE_AGENT", parts: [{ text }] };
    const status = { state: "TASK_STATE_INPUT_REQUIRED", message };
    bus.publish(AgentEvent.statusUpdate(TaskStatusUpdateEvent.fromJSON({ taskId, contextId, status })));
    bus.finished();
  }
  const card = AgentCard.fromJSON({
    name: "desk",
    capabilities: { streaming: true },
    supportedInterfaces: [
      { url: `${site.url}/rpc`, protocolBinding: "JSONRPC", protocolVersion: "1.0" },
      { url: `${site.url}/rest`, protocolBinding: "HTTP+JSON", protocolVersion: "1.0" },
    ],
  });
  const declared = declareExtensions(card, delegation.identity);
  const requestHandler = new DefaultRequestHandler(declared, new InMemoryTaskStore(), { execute });
  const binding = { requestHandler, userBuilder: UserBuilder.noAuthentication };
  site.handle = express()
    .use(middleware(new Guard({ gateway: gateway.url, audience: site.url })))
    .use("/.well-known/agent-card.json", agentCardHandler({ agentCardProvider: requestHandler }))
    .use("/rpc", jsonRpcHandler(binding))
    .use("/rest", restHandler(binding));
  await gateway.apply(
    { bridge: { name: "ops", gateway: "default", agents: [{ name: "desk", url: site.url, guarded: true }] } },
    allow("agents", everyAgent, { skills: ["read"] }),
  );
  return { gateway, seen };
}

const ways = [JsonRpcTransportFactory, RestTransportFactory].flatMap((Transport) =>
  [false, true].map((streams) => ({ Transport, streams })),
);

/** Returns the agent's answer, and the id of its task. */
async function ask(via, { Transport, streams }, text, taskId) {
  const factory = new ClientFactory({ transports: [new Transport({ fetchImpl: via.fetch })] });
  const client = await factory.createFromUrl(`${via.gateway}/a2a/ops/agents/desk/`);
  const message = { messageId: randomUUID(), role: "ROLE_USER", parts: [{ text }], taskId };
  const request = SendMessageRequest.fromJSON({ message });
  let last = streams ? undefined : await client.sendMessage(request);
  for await (const { payload } of streams ? client.sendMessageStream(request) : []) last = payload.value;
  return [last.status.message.parts[0].content.value, last.taskId ?? last.id];
}

test("behind the guard, a stock A2A 1.0 server sees no token and decides each message by its own receipt", async (t) => {
  const { gateway, seen } = await startAgent(t, async (skill) => (await authorize(skill), "ran"));
  for (const way of ways) {
    const [answer, taskId] = await ask(gateway.person("dana"), way, "read");
    assert.equal(answer, "ran");
    assert.match((await ask(gateway.person("dana"), way, "close", taskId))[0], /^no_matching_policy/);
  }
  const parents = (await gateway.receipts("Authorize")).map(({ parentId }) => parentId);
  assert.equal(new Set(parents).size, 2 * ways.length);
  assert.doesNotMatch(seen.join(), anyJwt);
});

test("overlapping invocations of a stock A2A 1.0 server each have their own chain", async (t) => {
  const allArrived = barrier(ways.length);
  const { gateway } = await startAgent(t, async (_, delegation) => {
    await allArrived();
    return `${currentCall().subject.subject} ${decodeJwt(await delegation.token()).sub}`;
  });
  const answers = await Promise.all(ways.map(async (way, i) => (await ask(gateway.person(`p${i}`), way, "hi"))[0]));
  assert.deepEqual(answers, ["p0 p0", "p1 p1", "p2 p2", "p3 p3"]);
});
