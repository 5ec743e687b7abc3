// Usage: desktop.js URL v1|v2 CHROMIUM STEPS_URL
// A desktop MCP client on the stock SDK, and the person at its browser. It names each
// step to STEPS_URL before taking it, and prints what it saw as JSON.
import { once } from "node:events";
import { createServer } from "node:http";
import { chromium } from "playwright-core";

const [url, major, executablePath, stepsUrl] = process.argv.slice(2);
const step = (name) => fetch(`${stepsUrl}/${name}`);

const sdk =
  major === "v2"
    ? await import("@modelcontextprotocol/client")
    : {
        ...(await import("@modelcontextprotocol/sdk/client/index.js")),
        ...(await import("@modelcontextprotocol/sdk/client/streamableHttp.js")),
        ...(await import("@modelcontextprotocol/sdk/client/auth.js")),
      };

const browser = await chromium.launch({
  executablePath,
  args: [
    "--disable-background-networking",
    "--disable-component-update",
    "--disable-sync",
    "--disable-quic",
    "--disable-gpu",
    "--no-first-run",
    "--host-resolver-rules=MAP * ~NOTFOUND, EXCLUDE localhost, EXCLUDE 127.0.0.1",
  ],
});
const page = await browser.newPage();
const seen = { violations: [], refreshTokens: [] };
page.on("console", (message) => /Content.Security.Policy/i.test(message.text()) && seen.violations.push(message.text()));

const listener = createServer((_, response) => response.end("You can close this tab.")).listen(0, "127.0.0.1");
await once(listener, "listening");
const redirectUrl = `http://127.0.0.1:${listener.address().port}/callback`;

const saved = {};
const authProvider = {
  redirectUrl,
  clientMetadata: { client_name: "<i>Assistant</i>", redirect_uris: [redirectUrl] },
  state: () => "the client's state",
  // The SDK asks for this between discovery and registration.
  clientInformation: async () => saved.client ?? void (await step("register")),
  saveClientInformation: (client) => (saved.client = client),
  discoveryState: () => saved.discovery,
  saveDiscoveryState: (discovery) => (saved.discovery = discovery),
  codeVerifier: () => saved.verifier,
  saveCodeVerifier: (verifier) => (saved.verifier = verifier),
  tokens: () => saved.tokens,
  saveTokens: (tokens) => seen.refreshTokens.push((saved.tokens = tokens).refresh_token),
  redirectToAuthorization: (location) => (saved.location = location),
};
const newTransport = () => new sdk.StreamableHTTPClientTransport(new URL(url), { authProvider });

async function whoami(transport = newTransport()) {
  const client = new sdk.Client({ name: "desktop", version: "1" }, { versionNegotiation: { mode: "auto" } });
  try {
    await client.connect(transport);
    return (await client.callTool({ name: "whoami", arguments: {} })).content[0].text;
  } finally {
    await client.close();
  }
}

async function signInAt(provider, account) {
  const field = page.getByLabel(`Account at ${provider}`);
  await field.fill(account);
  await field.press("Enter");
}

async function signIn() {
  await step("discover");
  const transport = newTransport();
  await whoami(transport).catch((error) => {
    if (!saved.location) throw error;
  });

  await step("authorize");
  await page.goto(saved.location.href);
  await step("callback");
  await signInAt("corp", "dana");
  await page.getByRole("button", { name: "Allow" }).waitFor();
  seen.consent = await page.locator("main").innerText();
  seen.backgrounds = [];
  for (const colorScheme of ["light", "dark"]) {
    await page.emulateMedia({ colorScheme });
    seen.backgrounds.push(await page.evaluate("getComputedStyle(document.body).backgroundColor"));
  }

  await step("consent");
  await page.getByRole("button", { name: "Allow" }).click();
  await page.waitForURL(`${redirectUrl}?*`);
  const answer = new URL(page.url()).searchParams;
  seen.state = answer.get("state");

  await step("redeem");
  await transport.finishAuth(major === "v2" ? answer : answer.get("code"));
}

async function connectAccount() {
  await step("refusal");
  seen.refusal = await whoami().catch((error) => error.message);
  await step("link");
  await page.goto(seen.refusal.match(/http:\S+\/connections\/[\w?=-]+/)[0]);
  await page.getByRole("link", { name: "Connect" }).click();
  await step("connect");
  await signInAt("calendar", "dana-at-calendar");
  await page.getByRole("heading", { name: "account is connected" }).waitFor();
}

try {
  await signIn();
  await step("call");
  seen.accounts = [await whoami()];
  await step("refresh");
  seen.accounts.push(await whoami());
  await connectAccount();
  await step("use");
  seen.accounts.push(await whoami());
  console.log(JSON.stringify(seen));
} catch (error) {
  console.error(`The browser is at ${page.url()}:\n${await page.locator("body").innerText()}`);
  throw error;
} finally {
  await browser.close();
  listener.close();
}
