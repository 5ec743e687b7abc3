// Usage: provider.js NAME REDIRECT_URI
// An OpenID provider with one confidential client, and an MCP server at /mcp whose
// tool says whose account it was called with. It is at localhost, which to a browser
// is another site than the gateway's 127.0.0.1.
import { generateKeyPairSync, randomUUID } from "node:crypto";
import { once } from "node:events";
import { createServer } from "node:http";
import { text } from "node:stream/consumers";
import { toNodeHandler } from "@modelcontextprotocol/node";
import { McpServer, createMcpHandler } from "@modelcontextprotocol/server";
import Provider from "oidc-provider";

const [name, redirectUri] = process.argv.slice(2);
console.info = console.error; // the library's notices must not pass for the URL

const server = createServer().listen(0, "127.0.0.1");
await once(server, "listening");
const issuer = `http://localhost:${server.address().port}`;

const provider = new Provider(issuer, {
  clients: [
    {
      client_id: "gateway",
      client_secret: `${name} secret`,
      redirect_uris: [redirectUri],
      grant_types: ["authorization_code", "refresh_token"],
    },
  ],
  jwks: { keys: [generateKeyPairSync("rsa", { modulusLength: 2048 }).privateKey.export({ format: "jwk" })] },
  cookies: { keys: [randomUUID()], names: { session: `${name}_session` } },
  claims: { openid: ["sub"], profile: ["groups"], email: ["email"] },
  findAccount: (_, sub) => ({ accountId: sub, claims: () => ({ sub, email: `${sub}@example.com`, groups: ["responders"] }) }),
  pkce: { required: () => true },
  rotateRefreshToken: true,
  features: {
    resourceIndicators: { getResourceServerInfo: () => ({ scope: "tools" }) },
    // The library's own pages would load a font from the internet.
    devInteractions: { enabled: false },
  },
  renderError: (context, problem) => (context.body = problem),
});

async function interact(request, response) {
  const { params } = await provider.interactionDetails(request, response);
  if (request.method === "GET") {
    response.setHeader("Content-Type", "text/html");
    return response.end(`<form method="post"><label>Account at ${name} <input name="account"></label></form>`);
  }
  const accountId = new URLSearchParams(await text(request)).get("account");
  const grant = new provider.Grant({ accountId, clientId: params.client_id });
  if (params.resource) grant.addResourceScope(params.resource, params.scope);
  else grant.addOIDCScope(params.scope);
  await provider.interactionFinished(request, response, { login: { accountId }, consent: { grantId: await grant.save() } });
}

async function serveTool(request, response) {
  const token = await provider.AccessToken.find(request.headers.authorization.replace("Bearer ", ""));
  const account = token?.aud === `${issuer}/mcp` ? token.accountId : "nobody";
  const newServer = () => {
    const tools = new McpServer({ name, version: "1" });
    tools.registerTool("whoami", {}, () => ({ content: [{ type: "text", text: account }] }));
    return tools;
  };
  await toNodeHandler(createMcpHandler(newServer))(request, response);
}

const handlers = { interaction: interact, mcp: serveTool };
const serveOpenId = provider.callback();
server.on("request", (request, response) => (handlers[request.url.split("/")[1]] ?? serveOpenId)(request, response));
console.log(issuer);
