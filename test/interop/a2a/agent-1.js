// An agent on @a2a-js/sdk 1.x, on all three bindings. It echoes a message as an
// artifact, or on "wait" works until it is canceled. It prints its URL.
import { once } from "node:events";
import { promisify } from "node:util";

import { AgentCard, Task, TaskArtifactUpdateEvent, TaskStatusUpdateEvent } from "@a2a-js/sdk";
import { AgentEvent, DefaultRequestHandler, InMemoryTaskStore } from "@a2a-js/sdk/server";
import { agentCardHandler, jsonRpcHandler, restHandler, UserBuilder } from "@a2a-js/sdk/server/express";
import { A2AService, grpcService } from "@a2a-js/sdk/server/grpc";
import { Server, ServerCredentials } from "@grpc/grpc-js";
import express from "express";

const cancels = new Map();
const executor = {
  async execute({ taskId, contextId, userMessage }, bus) {
    const text = userMessage.parts[0].content.value;
    const task = Task.fromJSON({ id: taskId, contextId, status: { state: "TASK_STATE_WORKING" } });
    bus.publish(AgentEvent.task({ ...task, history: [userMessage] }));
    let state = "TASK_STATE_COMPLETED";
    if (text === "wait") {
      await new Promise((cancel) => cancels.set(taskId, cancel));
      state = "TASK_STATE_CANCELED";
    } else {
      const artifact = { artifactId: "echo", parts: [{ text }] };
      bus.publish(AgentEvent.artifactUpdate(TaskArtifactUpdateEvent.fromJSON({ taskId, contextId, artifact })));
    }
    bus.publish(AgentEvent.statusUpdate(TaskStatusUpdateEvent.fromJSON({ taskId, contextId, status: { state } })));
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
const grpc = new Server();
const grpcPort = await promisify(grpc.bindAsync.bind(grpc))("127.0.0.1:0", ServerCredentials.createInsecure());

const card = AgentCard.fromJSON({
  name: "echo",
  description: "Says it back, à la lettre",
  version: "1",
  supportedInterfaces: [
    { url: `${url}/rpc`, protocolBinding: "JSONRPC", protocolVersion: "1.0" },
    { url: `${url}/rest`, protocolBinding: "HTTP+JSON", protocolVersion: "1.0" },
    { url: `127.0.0.1:${grpcPort}`, protocolBinding: "GRPC", protocolVersion: "1.0" },
  ],
  capabilities: { streaming: true, extensions: JSON.parse(process.argv[2]) },
  defaultInputModes: ["text/plain"],
  defaultOutputModes: ["text/plain"],
  skills: [{ id: "echo", name: "Echo", description: "Repeats", tags: ["test"] }],
});
const requestHandler = new DefaultRequestHandler(card, new InMemoryTaskStore(), executor);
const options = { requestHandler, userBuilder: UserBuilder.noAuthentication };
app.use("/.well-known/agent-card.json", agentCardHandler({ agentCardProvider: requestHandler }));
app.use("/rpc", jsonRpcHandler(options));
app.use("/rest", restHandler(options));
grpc.addService(A2AService, grpcService(options));
console.log(url);
