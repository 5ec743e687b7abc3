import { spawn } from "node:child_process";
import { once } from "node:events";
import { mkdtemp, readFile, rm } from "node:fs/promises";
import { tmpdir } from "node:os";
import { join } from "node:path";
import { createInterface } from "node:readline";

import { fromJson } from "@bufbuild/protobuf";
import { exportJWK, generateKeyPair, SignJWT } from "jose";
import { Delegation, TokenSource } from "waybill";
import { createAdmin, ResourceSchema } from "waybill/admin";

const binary = join(import.meta.dirname, "../../../waybill");
export const people = "https://login.example.com";
export const agents = "https://cluster.example.com";

/** Runs `waybill serve` for the length of a test, trusting one issuer of people and one of agents. */
export async function startGateway(t) {
  const dataDir = await mkdtemp(join(tmpdir(), "waybill-"));
  const flags = [
    "--data-dir",
    dataDir,
    "--listen",
    "127.0.0.1:0",
    "--controller-listen",
    "127.0.0.1:0",
    "--log-level",
    "error",
  ];
  const server = spawn(binary, ["serve", ...flags], { stdio: ["ignore", "pipe", "inherit"] });
  const exited = once(server, "exit");
  t.after(async () => {
    server.kill("SIGKILL");
    await exited;
    await rm(dataDir, { recursive: true });
  });
  const urls = {};
  for await (const line of createInterface(server.stdout)) {
    const [part, url] = line.split(" listening on ");
    urls[part] = url;
    if (urls.gateway) break;
  }

  const { gateway, controller } = urls;
  const tokenFile = join(dataDir, "admin.token");
  const admin = createAdmin(controller, await readFile(tokenFile, "utf8"));
  const apply = (...resources) =>
    admin.resources.applyResources({ resources: resources.map((json) => fromJson(ResourceSchema, json)) });

  const { privateKey, publicKey } = await generateKeyPair("ES256");
  const trusted = { audiences: ["waybill"], subjects: ["*"], jwks: { keys: [await exportJWK(publicKey)] } };
  await apply(
    { identityProvider: { name: "corp", issuer: people, principalKind: "person", ...trusted } },
    { identityProvider: { name: "cluster", issuer: agents, principalKind: "agent", ...trusted } },
  );
  const jwt = (iss, sub, aud = "waybill") =>
    new SignJWT({ iss, sub, aud })
      .setProtectedHeader({ alg: "ES256" })
      .setIssuedAt()
      .setExpirationTime("1h")
      .sign(privateKey);

  return {
    url: gateway,
    controller,
    tokenFile,
    apply,
    jwt,
    person: (name) => new TokenSource({ gateway, subjectToken: () => jwt(people, name) }),
    delegation: (name, assertion = () => jwt(agents, name)) =>
      new Delegation({ gateway, identity: { issuer: agents, subject: name }, assertion }),
    /** Returns the receipts of one operation, oldest first. */
    async receipts(operation) {
      const all = [];
      let pageToken = "";
      do {
        const page = await admin.receipts.listReceipts({ pageSize: 1000, pageToken });
        all.push(...page.decisions.map(({ receipt }) => receipt));
        pageToken = page.nextPageToken;
      } while (pageToken);
      return all.filter((receipt) => receipt.operation === operation).reverse();
    },
  };
}

export function allow(name, target, scope) {
  return { policy: { name, subject: { any: true }, actor: { any: true }, target, effect: "allow", ...scope } };
}

export const everyAgent = { accessType: "agent", bridge: "ops", names: ["*"] };
export const everyTool = { accessType: "tool", server: "tools", names: ["*"] };

export function chainText({ chain }) {
  return chain.map(({ subject }) => subject).join(" > ");
}
