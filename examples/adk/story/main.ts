// Plays the incident story, and prints its receipts.
import type { Receipt, TokenSource } from "waybill";

import { ask, chainText, Stage } from "./stage.ts";

const stage = new Stage();
for (const signal of ["SIGINT", "SIGTERM"]) {
  process.once(signal, () => void stage.stop().then(() => process.exit(1)));
}
try {
  await stage.start();
  const dana = (): TokenSource => stage.person("dana", "responders");
  console.log("caller -> triage (ADK, TypeScript) -> incident (ADK, Python) -> tickets (MCP), each through Waybill");
  await play("1. Dana, a responder, asks about an incident.", dana(), "What is the state of incident 4711?", /is open/);
  await play(
    "2. A nightly agent asks to close it.",
    stage.agent("nightly"),
    "Please close incident 4711.",
    /no_matching_policy/,
  );
  await play("3. Dana asks the same.", dana(), "Please close incident 4711.", /closed by dana/);
  await investigate();
} finally {
  await stage.stop();
}

async function play(title: string, caller: TokenSource, text: string, expected: RegExp): Promise<void> {
  const answer = await ask(caller, text);
  console.log(`\n${title}\n\n   > ${text}\n   < ${answer}\n`);

  // Token exchanges and MCP's handshake have receipts too, but are not the story.
  const receipts = await stage.receipts();
  const chainId = receipts.findLast(({ operation }) => operation === "BeginChain")?.chainId;
  const hops = receipts.filter(
    (receipt) => receipt.chainId === chainId && ["full", "admission"].includes(receipt.basis),
  );
  printTable([
    ["CHAIN", "TARGET", "OPERATION", "SKILL", "OUTCOME", "POLICY", "RECEIPT"],
    ...hops.map((hop) => [
      chainText(hop),
      targetText(hop),
      hop.operation,
      hop.skill || "-",
      hop.outcome,
      policyText(hop),
      hop.id,
    ]),
  ]);
  if (!expected.test(answer)) {
    throw new Error(`the answer should match ${String(expected)}. The servers printed:\n${stage.processes.output}`);
  }
}

async function investigate(): Promise<void> {
  const receipts = await stage.receipts();
  const closing = receipts.find(
    ({ skill, resource, outcome }) => skill === "close_incident" && resource === "incident/4711" && outcome === "allow",
  );
  if (!closing) {
    throw new Error("no receipt shows who closed the incident");
  }
  const { decision } = await stage.admin.receipts.getReceipt({ id: closing.id });
  console.log("\nAfterwards: who closed incident 4711?\n");
  printTable([
    ["Chain", chainText(closing)],
    ["Policy", `${policyText(closing)}, at policy version ${closing.policyVersion}`],
    ["Receipt", `${closing.id}, entry ${String(decision?.index)} of the log`],
  ]);
}

function targetText({ target }: Receipt): string {
  return target?.server || (target?.name ?? "-");
}

function policyText({ policies }: Receipt): string {
  return policies[0]?.name ?? "-";
}

function printTable(rows: string[][]): void {
  const width = (column: number): number => Math.max(...rows.map((row) => row[column]?.length ?? 0));
  for (const row of rows) {
    console.log(`   ${row.map((cell, column) => cell.padEnd(width(column))).join("  ")}`.trimEnd());
  }
}
