// An agent on @a2a-js/sdk 0.3, on JSON-RPC and HTTP+JSON. It echoes a message as
// an artifact, or on "wait" works until it is canceled. It prints its URL.
import { once } from "node:events";

import { DefaultRequestHandler, InMemoryTaskStore } from "@a2a-js/sdk-0.3/server";
import { agentCardHandler, jsonRpcHandler, restHandler, UserBuilder } from "@a2a-js/sdk-0.3/server/express";
import express from "express";

const cancels = new Map();
const executor = {
  async execute({ taskId, contextId, userMessage }, bus) {
    bus.publish({ kind: "task", id: taskId, contextId, status: { state: "working" }, history: [userMessage] });
    let state = "completed";
    if (userMessage.parts[0].text === "wait") {
      await new Promise((cancel) => cancels.set(taskId, cancel));
      state = "canceled";
    } else {
      bus.publish({ kind: "artifact-update", taskId, contextId, artifact: { artifactId: "echo", parts: userMessage.parts } });
    }
    bus.publish({ kind: "status-update", taskId, contextId, status: { state }, final: true });
    bus.finished();
  },
  async cancelTask(taskId) {
    cancels.get(taskId)();
  },
};

const app = express();
const http = app.listen(0, "127.0.0.1");
await once(http, "listening");
const url = `http://127.0.0.1:${http.address().port}`;

const card = {
  name: "echo",
  description: "Says it back, à la lettre",
  version: "1",
  protocolVersion: "0.3.0",
  url: `${url}/rpc`,
  additionalInterfaces: [{ url: `${url}/rest`, transport: "HTTP+JSON" }],
  capabilities: { streaming: true, extensions: JSON.parse(process.argv[2]) },
  defaultInputModes: ["text/plain"],
  defaultOutputModes: ["text/plain"],
  skills: [{ id: "echo", name: "Echo", description: "Repeats", tags: ["test"] }],
};
const requestHandler = new DefaultRequestHandler(card, new InMemoryTaskStore(), executor);
const options = { requestHandler, userBuilder: UserBuilder.noAuthentication };
app.use("/.well-known/agent-card.json", agentCardHandler({ agentCardProvider: requestHandler }));
app.use("/rpc", jsonRpcHandler(options));
app.use("/rest", restHandler(options));
console.log(url);
