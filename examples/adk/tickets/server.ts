// The ticket system: a stock MCP server behind the guard.
import { parseArgs } from "node:util";

import { McpServer } from "@modelcontextprotocol/sdk/server/mcp.js";
import { StreamableHTTPServerTransport } from "@modelcontextprotocol/sdk/server/streamableHttp.js";
import type { CallToolResult } from "@modelcontextprotocol/sdk/types.js";
import express from "express";
import { currentCall, Guard, middleware } from "waybill";
import { z } from "zod";

const { values } = parseArgs({ options: { gateway: { type: "string" }, url: { type: "string" } } });
const { gateway, url } = z.object({ gateway: z.string(), url: z.string() }).parse(values);

const states = new Map([[4711, "open"]]);

function describe(id: number): CallToolResult {
  return { content: [{ type: "text", text: `Incident ${id} is ${states.get(id) ?? "unknown"}.` }] };
}

function newServer(): McpServer {
  const server = new McpServer({ name: "tickets", version: "1.0.0" });
  const inputSchema = { id: z.number().int() };
  server.registerTool("get_incident", { description: "Reads an incident.", inputSchema }, ({ id }) => describe(id));
  server.registerTool("close_incident", { description: "Closes an incident.", inputSchema }, ({ id }) => {
    if (states.get(id) === "open") {
      states.set(id, `closed by ${currentCall().subject.subject}`);
    }
    return describe(id);
  });
  return server;
}

const { port, hostname, pathname } = new URL(url);
express()
  .use(middleware(new Guard({ gateway, audience: url })), express.json())
  .post(pathname, async (request, response) => {
    const transport = new StreamableHTTPServerTransport();
    response.on("close", () => void transport.close());
    await newServer().connect(transport);
    await transport.handleRequest(request, response, request.body);
  })
  .all(pathname, (_, response) => response.set("Allow", "POST").sendStatus(405))
  .listen(Number(port), hostname);
