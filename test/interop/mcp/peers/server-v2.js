// A stateless server on version 2 of the TypeScript SDK.
import { toNodeHandler } from "@modelcontextprotocol/node";
import { McpServer, acceptedContent, createMcpHandler, inputRequired } from "@modelcontextprotocol/server";
import { addCatalog, listen, question, text } from "./catalog.js";

function newServer() {
  const server = new McpServer({ name: "typescript-v2", version: "1" });
  addCatalog(server);
  server.registerTool("ask", {}, ({ mcpReq }) => {
    const answer = acceptedContent(mcpReq.inputResponses, "who");
    return answer ? text(answer.name) : inputRequired({ inputRequests: { who: inputRequired.elicit(question) } });
  });
  return server;
}

listen(toNodeHandler(createMcpHandler(newServer)));
