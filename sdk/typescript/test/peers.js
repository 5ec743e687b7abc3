import { randomUUID } from "node:crypto";

import { McpServer } from "@modelcontextprotocol/sdk/server/mcp.js";
import { StreamableHTTPServerTransport } from "@modelcontextprotocol/sdk/server/streamableHttp.js";
import { currentCall, Guard, middleware } from "waybill";
import { z } from "zod";

import { allow, chainText, everyTool } from "./gateway.js";
import { listen } from "./support.js";

/** Publishes a stock MCP server with sessions, on node:http behind the guard. Its one tool tells who calls. */
export async function startTools(t, gateway) {
  const site = await listen(t);
  const url = `${site.url}/mcp`;
  const guarded = middleware(new Guard({ gateway: gateway.url, audience: url }));
  const sessions = new Map();
  async function newSession() {
    const server = new McpServer({ name: "tools", version: "1" });
    server.registerTool("whoami", { inputSchema: { padding: z.string().optional() } }, () => ({
      content: [{ type: "text", text: chainText(currentCall()) }],
    }));
    const transport = new StreamableHTTPServerTransport({
      sessionIdGenerator: randomUUID,
      onsessioninitialized: (id) => sessions.set(id, transport),
    });
    await server.connect(transport);
    return transport;
  }
  site.handle = (request, response) =>
    guarded(request, response, async () => {
      const transport = sessions.get(request.headers["mcp-session-id"]) ?? (await newSession());
      await transport.handleRequest(request, response);
    });
  await gateway.apply({ mcpServer: { name: "tools", gateway: "default", url } }, allow("tools", everyTool));
}

export function userMessage(text, more) {
  return {
    message: { kind: "message", messageId: randomUUID(), role: "user", parts: [{ kind: "text", text }], ...more },
  };
}
