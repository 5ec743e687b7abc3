// The triage agent, which passes each request on to the incident agent for whoever asked.
import { parseArgs } from "node:util";

import { AgentTool, LlmAgent } from "@google/adk";
import { Delegation, jwtFile } from "waybill";
import { remoteAgent, toA2a } from "waybill/adk";
import { z } from "zod";

import { ScriptedModel } from "./model.ts";
import { Transcript } from "./transcript.ts";

const flag = { type: "string" } as const;
const { values } = parseArgs({
  options: { gateway: flag, url: flag, issuer: flag, subject: flag, "jwt-file": flag, transcript: flag },
});
const required = z.string();
const flags = z
  .object({ gateway: required, url: required, issuer: required, subject: required, "jwt-file": required })
  .parse(values);
const { gateway, url, issuer, subject } = flags;
const transcript = new Transcript(values.transcript);

const delegation = new Delegation({ gateway, identity: { issuer, subject }, assertion: jwtFile(flags["jwt-file"]) });
const incident = remoteAgent(delegation, {
  name: "incident",
  bridge: "ops",
  description: "Reads and closes incidents.",
});
const triage = new LlmAgent({
  name: "triage",
  instruction: "Pass requests about incidents to the incident agent, and report its answer.",
  model: new ScriptedModel(transcript),
  tools: [new AgentTool({ agent: incident })],
});
const app = await toA2a(triage, {
  gateway,
  audience: url,
  delegation,
  sessionService: transcript.sessions,
  taskStore: transcript.tasks,
});

const { port, hostname } = new URL(url);
app.listen(Number(port), hostname);
