import assert from "node:assert/strict";
import { execFile } from "node:child_process";
import { copyFile, mkdtempDisposable, readdir, writeFile } from "node:fs/promises";
import { tmpdir } from "node:os";
import { join } from "node:path";
import { test } from "node:test";
import { promisify } from "node:util";

import { startGateway } from "./gateway.js";

const checkout = join(import.meta.dirname, "..");

const typedUse = `
import { createServer } from "node:http";
import { currentCall, Guard, middleware } from "waybill";
import { PolicySchema } from "waybill/v1/policy_pb";

const guarded = middleware(new Guard({ gateway: "https://gateway.example.com", audience: "https://agents.example.com" }));
createServer((request, response) => guarded(request, response, () => response.end(currentCall().subject.subject)));
// @ts-expect-error A guard needs its audience.
export const untyped = () => new Guard({ gateway: PolicySchema.name });
`;

test("the packed package is typed, needs no ADK, and runs the admin example outside the checkout", async (t) => {
  await using folder = await mkdtempDisposable(join(tmpdir(), "waybill-package-"));
  const project = folder.path;
  const run = async (command, ...args) => (await promisify(execFile)(command, args, { cwd: project })).stdout;
  await writeFile(join(project, "package.json"), '{"type": "module"}');
  await writeFile(join(project, "use.js"), typedUse);
  await copyFile(join(checkout, "examples/admin.js"), join(project, "admin.js"));

  const tarball = (await run("npm", "pack", "--ignore-scripts", "--silent", checkout)).trim();
  await run("npm", "install", "--prefer-offline", "--no-audit", "--no-fund", `./${tarball}`, "@types/node@26");
  assert.ok(!(await readdir(join(project, "node_modules"))).includes("@google"));
  await run(
    join(checkout, "node_modules/.bin/tsc"),
    "--noEmit",
    "--strict",
    "--checkJs",
    "--module",
    "nodenext",
    "--types",
    "node",
    "use.js",
    "admin.js",
  );
  await run("node", "use.js");

  const gateway = await startGateway(t);
  await gateway.person("dana").token();
  const [{ id }] = await gateway.receipts("BeginChain");
  assert.equal(
    await run("node", "admin.js", gateway.controller, gateway.tokenFile),
    `Bridge research created\n${id} allow BeginChain "dana"\n`,
  );
});
