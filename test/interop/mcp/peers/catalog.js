// What both TypeScript servers offer. server.py and the Go server offer the same.
import { createServer } from "node:http";
import { z } from "zod";

export const text = (text) => ({ content: [{ type: "text", text }] });

export const question = {
  message: "Who is there?",
  requestedSchema: { type: "object", properties: { name: { type: "string" } }, required: ["name"] },
};

export function addCatalog(server) {
  server.registerTool("echo", { inputSchema: z.object({ text: z.string() }) }, (input) => text(input.text));
  server.registerTool("private", {}, () => text("private"));
  for (const name of ["public", "private"]) {
    server.registerPrompt(name, {}, () => ({ messages: [{ role: "user", content: { type: "text", text: name } }] }));
    server.registerResource(name, `note://${name}`, {}, (uri) => ({ contents: [{ uri: uri.href, text: name }] }));
  }
}

export function listen(handler) {
  const server = createServer(handler).listen(0, "127.0.0.1", () => {
    console.log(`http://127.0.0.1:${server.address().port}/mcp`);
  });
}
