// A server on version 1 of the TypeScript SDK, with sessions and tasks.
import { randomUUID } from "node:crypto";
import { InMemoryTaskStore } from "@modelcontextprotocol/sdk/experimental/tasks/stores/in-memory.js";
import { McpServer } from "@modelcontextprotocol/sdk/server/mcp.js";
import { StreamableHTTPServerTransport } from "@modelcontextprotocol/sdk/server/streamableHttp.js";
import { addCatalog, listen, question, text } from "./catalog.js";

const sessions = new Map();
const taskStore = new InMemoryTaskStore();

async function newSession() {
  const server = new McpServer(
    { name: "typescript-v1", version: "1" },
    { capabilities: { tasks: { list: {}, requests: { tools: { call: {} } } } }, taskStore },
  );
  addCatalog(server);
  server.registerTool("ask", {}, async ({ requestId }) => {
    const answer = await server.server.elicitInput(question, { relatedRequestId: requestId });
    return text(answer.content.name);
  });
  server.experimental.tasks.registerToolTask(
    "later",
    {},
    {
      async createTask({ taskStore }) {
        const task = await taskStore.createTask({ ttl: 60_000, pollInterval: 10 });
        setImmediate(() => taskStore.storeTaskResult(task.taskId, "completed", text("done")));
        return { task };
      },
      getTask: ({ taskId, taskStore }) => taskStore.getTask(taskId),
      getTaskResult: ({ taskId, taskStore }) => taskStore.getTaskResult(taskId),
    },
  );
  const transport = new StreamableHTTPServerTransport({
    sessionIdGenerator: randomUUID,
    onsessioninitialized: (id) => sessions.set(id, transport),
  });
  await server.connect(transport);
  return transport;
}

listen(async (request, response) => {
  const transport = sessions.get(request.headers["mcp-session-id"]) ?? (await newSession());
  await transport.handleRequest(request, response);
});
