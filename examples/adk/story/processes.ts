import { spawn, type ChildProcess } from "node:child_process";
import { once } from "node:events";
import { createServer, type AddressInfo } from "node:net";
import { setTimeout } from "node:timers/promises";

const startTimeoutMs = 120_000;

/** Turns off ADK's telemetry, and the search for Google Cloud's metadata server in Python and in Node. */
const quiet = {
  OTEL_SDK_DISABLED: "true",
  NO_GCE_CHECK: "true",
  METADATA_SERVER_DETECTION: "none",
  PYTHONWARNINGS: "ignore",
};

/** Returns a loopback URL for each name, each on its own free port. */
export async function freeUrls<Name extends string>(...names: Name[]): Promise<Record<Name, string>> {
  const servers = names.map(() => createServer().listen(0, "127.0.0.1"));
  await Promise.all(servers.map((server) => once(server, "listening")));
  const urls = servers.map((server, i) => [names[i], `http://127.0.0.1:${(server.address() as AddressInfo).port}`]);
  await Promise.all(servers.map((server) => once(server.close(), "close")));
  return Object.fromEntries(urls) as Record<Name, string>;
}

/** Runs the story's servers. */
export class Processes {
  /** All that they have printed. */
  output = "";
  readonly #children: { child: ChildProcess; closed: Promise<unknown> }[] = [];

  /** Starts a server, and resolves once it answers at url. */
  async start(url: string, [program, ...args]: [string, ...string[]], flags: Record<string, string>): Promise<void> {
    const child = spawn(program, [...args, ...Object.entries(flags).map(([name, value]) => `--${name}=${value}`)], {
      env: { ...process.env, ...quiet },
    });
    const keep = (text: unknown): string => (this.output += String(text));
    child.on("error", keep);
    child.stdout.on("data", keep);
    child.stderr.on("data", keep);
    this.#children.push({ child, closed: new Promise((resolve) => child.on("close", resolve)) });

    const deadline = Date.now() + startTimeoutMs;
    while (!(await fetch(url).then(Boolean, () => false))) {
      if (child.exitCode !== null || child.signalCode !== null || Date.now() > deadline) {
        throw new Error(`${[program, ...args].join(" ")} did not start:\n${this.output}`);
      }
      await setTimeout(100);
    }
  }

  /** Stops them, the last started first. */
  async stop(): Promise<void> {
    for (const { child, closed } of this.#children.toReversed()) {
      child.kill();
      await closed;
    }
  }
}
