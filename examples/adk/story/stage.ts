import { execFileSync } from "node:child_process";
import { randomUUID } from "node:crypto";
import { mkdtempSync } from "node:fs";
import { readFile, rm, writeFile } from "node:fs/promises";
import { tmpdir } from "node:os";
import { join } from "node:path";

import type { MessageSendParams, Task } from "@a2a-js/sdk";
import { ClientFactory, JsonRpcTransportFactory, type Client } from "@a2a-js/sdk/client";
import { TokenSource, type Receipt } from "waybill";
import { createAdmin, type Admin } from "waybill/admin";

import { Issuer } from "./issuer.ts";
import { freeUrls, Processes } from "./processes.ts";

const example = join(import.meta.dirname, "..");
const waybill = join(example, "../../waybill");
const python = join(example, "../../sdk/python/.venv/bin/python");

/** The gateway, both agents and the ticket system, each in its own process on loopback. */
export class Stage {
  readonly processes = new Processes();
  readonly #corp = new Issuer("https://login.example.com");
  readonly #cluster = new Issuer("https://cluster.example.com");
  readonly #dir = mkdtempSync(join(tmpdir(), "waybill-adk-"));
  #gateway = "";
  admin!: Admin;

  /** Starts everything. Call stop afterwards, even if this fails. */
  async start(): Promise<void> {
    const { gateway, controller, ...urls } = await freeUrls("gateway", "controller", "triage", "incident", "tickets");
    const ticketsUrl = `${urls.tickets}/mcp`;
    const dataDir = join(this.#dir, "data");
    const tokenFile = join(dataDir, "admin.token");
    this.#gateway = gateway;

    const addresses = { listen: new URL(gateway).host, "controller-listen": new URL(controller).host };
    await this.processes.start(`${gateway}/readyz`, [waybill, "serve"], { "data-dir": dataDir, ...addresses });
    this.admin = createAdmin(controller, await readFile(tokenFile, "utf8"));

    const blanks = {
      corpKeys: this.#corp.jwks,
      clusterKeys: this.#cluster.jwks,
      triageUrl: urls.triage,
      incidentUrl: urls.incident,
      ticketsUrl,
    };
    const template = await readFile(join(example, "resources.yaml"), "utf8");
    const resources = join(this.#dir, "resources.yaml");
    await writeFile(
      resources,
      Object.entries(blanks).reduce((text, [name, value]) => text.replace(`\${${name}}`, value), template),
    );
    execFileSync(waybill, ["apply", "-f", resources, "--controller", controller, "--token-file", tokenFile]);

    const [triage, incident] = [
      await this.#agentFlags("triage", urls.triage),
      await this.#agentFlags("incident", urls.incident),
    ];
    await Promise.all([
      this.processes.start(urls.triage, [process.execPath, join(example, "triage/agent.ts")], triage),
      this.processes.start(urls.incident, [python, join(example, "incident/agent.py")], incident),
      this.processes.start(ticketsUrl, [process.execPath, join(example, "tickets/server.ts")], {
        gateway,
        url: ticketsUrl,
      }),
    ]);
  }

  async #agentFlags(name: string, url: string): Promise<Record<string, string>> {
    const jwtFile = join(this.#dir, `${name}.jwt`);
    await writeFile(jwtFile, await this.#cluster.sign(name));
    return {
      gateway: this.#gateway,
      url,
      issuer: this.#cluster.url,
      subject: name,
      "jwt-file": jwtFile,
      transcript: this.transcriptFile(name),
    };
  }

  async stop(): Promise<void> {
    await this.processes.stop();
    await rm(this.#dir, { recursive: true, force: true });
  }

  transcriptFile(agent: string): string {
    return join(this.#dir, `${agent}.jsonl`);
  }

  /** Returns tokens for a chain that a person begins. */
  person(name: string, ...groups: string[]): TokenSource {
    return new TokenSource({ gateway: this.#gateway, subjectToken: () => this.#corp.sign(name, { groups }) });
  }

  /** Returns tokens for a chain that an agent begins. */
  agent(name: string): TokenSource {
    return new TokenSource({ gateway: this.#gateway, assertion: () => this.#cluster.sign(name) });
  }

  /** Returns the newest thousand receipts, oldest first. */
  async receipts(): Promise<Receipt[]> {
    const { decisions } = await this.admin.receipts.listReceipts({ pageSize: 1000 });
    return decisions.flatMap(({ receipt }) => receipt ?? []).reverse();
  }
}

/** Returns a stock A2A client of one of the agents. */
export function connect(caller: TokenSource, agent: string): Promise<Client> {
  // eslint-disable-next-line @typescript-eslint/no-unsafe-class-instance-assignment -- The SDK types its options as a class.
  const factory = new ClientFactory({ transports: [new JsonRpcTransportFactory({ fetchImpl: caller.fetch })] });
  return factory.createFromUrl(`${caller.gateway}/a2a/ops/agents/${agent}/`);
}

export function request(text: string, metadata?: Record<string, unknown>): MessageSendParams {
  return {
    message: { kind: "message", messageId: randomUUID(), role: "user", parts: [{ kind: "text", text }], metadata },
    metadata,
  };
}

/** Asks the triage agent, and returns its last words. */
export async function ask(caller: TokenSource, text: string): Promise<string> {
  const triage = await connect(caller, "triage");
  const { artifacts = [], status } = (await triage.sendMessage(request(text))) as Task;
  const parts = [...artifacts.flatMap(({ parts }) => parts), ...(status.message?.parts ?? [])];
  return parts.findLast((part) => part.kind === "text")?.text ?? "";
}

export function chainText({ chain }: Receipt): string {
  return chain.map(({ subject }) => subject).join(" > ");
}
