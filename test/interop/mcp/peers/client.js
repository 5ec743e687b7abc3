// Usage: client.js URL ISSUER WORKLOAD_JWT v1|v2 [ask] [later]
// Gets its own token, tries the catalog, and prints what it saw as JSON.
const [url, expectedIssuer, jwtBearerAssertion, major, ...extras] = process.argv.slice(2);

const sdk =
  major === "v2"
    ? await import("@modelcontextprotocol/client")
    : {
        ...(await import("@modelcontextprotocol/sdk/client/index.js")),
        ...(await import("@modelcontextprotocol/sdk/client/streamableHttp.js")),
        ...(await import("@modelcontextprotocol/sdk/client/auth-extensions.js")),
        ...(await import("@modelcontextprotocol/sdk/types.js")),
      };

const client = new sdk.Client(
  { name: "typescript", version: "1" },
  { capabilities: { elicitation: { form: {} } }, versionNegotiation: { mode: "auto" } },
);
client.setRequestHandler(major === "v2" ? "elicitation/create" : sdk.ElicitRequestSchema, () => ({
  action: "accept",
  content: { name: "triage" },
}));
const authProvider = new sdk.StaticPrivateKeyJwtProvider({ clientId: "triage", jwtBearerAssertion, expectedIssuer });
const transport = new sdk.StreamableHTTPClientTransport(new URL(url), { authProvider });
await client.connect(transport);

const call = async (name, input = {}) => (await client.callTool({ name, arguments: input })).content[0].text;
const seen = {
  revision: transport.protocolVersion,
  tools: (await client.listTools()).tools.map((tool) => tool.name),
  prompts: (await client.listPrompts()).prompts.map((prompt) => prompt.name),
  resources: (await client.listResources()).resources.map((resource) => resource.uri),
  denial: await call("private").catch(({ code, message }) => ({ code, message })),
  echo: await call("echo", { text: "héllo" }),
  prompt: (await client.getPrompt({ name: "public" })).messages[0].content.text,
  resource: (await client.readResource({ uri: "note://public" })).contents[0].text,
};
if (extras.includes("ask")) {
  seen.ask = await call("ask");
}
if (extras.includes("later")) {
  const { tasks } = client.experimental;
  for await (const step of tasks.callToolStream({ name: "later", arguments: {} }, undefined, { task: {} })) {
    if (step.type === "error") throw step.error;
    if (step.type === "result") seen.later = step.result.content[0].text;
  }
  seen.tasks = (await tasks.listTasks()).tasks.length;
}
await transport.terminateSession();
await client.close();
console.log(JSON.stringify(seen));
