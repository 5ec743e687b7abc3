// Plays a task's life with @a2a-js/sdk, 1.x or 0.3, for each pair in the plan that
// it is given, and prints a report for each.
import { randomUUID } from "node:crypto";

import { SendMessageRequest, taskStateToJSON, verifyAgentCardSignature } from "@a2a-js/sdk";
import * as modern from "@a2a-js/sdk/client";
import { GrpcTransportFactory } from "@a2a-js/sdk/client/grpc";
import * as legacy from "@a2a-js/sdk-0.3/client";

const versions = {
  "1.0": {
    sdk: modern,
    transports: { JSONRPC: modern.JsonRpcTransportFactory, "HTTP+JSON": modern.RestTransportFactory, GRPC: GrpcTransportFactory },
    verify: verifyAgentCardSignature(async (kid, jku) => (await (await fetch(jku)).json()).keys.find((key) => key.kid === kid)),
    say: (text) => SendMessageRequest.fromJSON({ message: { messageId: randomUUID(), role: "ROLE_USER", parts: [{ text }] } }),
    unwrap: (event) => event.payload.value,
    state: (event) => taskStateToJSON(event.status.state),
    echo: (task) => task.artifacts[0].parts[0].content.value,
  },
  0.3: {
    sdk: legacy,
    transports: { JSONRPC: legacy.JsonRpcTransportFactory, "HTTP+JSON": legacy.RestTransportFactory },
    verify: async () => {}, // This SDK checks no signatures.
    say: (text) => ({ message: { kind: "message", messageId: randomUUID(), role: "user", parts: [{ kind: "text", text }] } }),
    unwrap: (event) => event,
    state: (event) => event.status.state,
    echo: (task) => task.artifacts[0].parts[0].text,
  },
};

async function play({ url, version, binding, token, deniedToken }) {
  const { sdk, transports, verify, say, unwrap, state, echo } = versions[version];
  const card = await new sdk.DefaultAgentCardResolver().resolve(url);
  await verify(card);
  const client = await new sdk.ClientFactory({ transports: [new transports[binding]()] }).createFromAgentCard(card);
  const as = (bearer) => ({ serviceParameters: { Authorization: `Bearer ${bearer}` } });
  const last = async (stream) => {
    let event;
    for await (event of stream);
    return unwrap(event);
  };

  const task = await client.sendMessage(say("hello"), as(token));
  const got = await client.getTask({ id: task.id }, as(token));
  const report = { echo: echo(task), send: state(task), get: state(got), seen: JSON.stringify([task, got]) };
  report.stream = state(await last(client.sendMessageStream(say("hello"), as(token))));

  const waiting = client.sendMessageStream(say("wait"), as(token));
  const { id } = unwrap((await waiting.next()).value);
  const again = client.resubscribeTask({ id }, as(token));
  await again.next();
  report.cancel = state(await client.cancelTask({ id }, as(token)));
  report.resubscribe = state(await last(again));
  await last(waiting);

  const refused = [() => client.sendMessage(say("hello"), as(deniedToken)), () => last(client.sendMessageStream(say("hello"), as(deniedToken)))];
  report.denials = await Promise.all(refused.map((call) => call().then(() => "allowed", String)));
  return report;
}

// The 0.3 client logs to standard output, which is for the reports.
console.log = console.debug = console.info = console.error;

const reports = [];
for (const pair of JSON.parse(process.argv[2])) {
  reports.push(await play(pair).catch((error) => ({ error: error.stack })));
}
// A gRPC channel would keep the process alive.
process.stdout.write(JSON.stringify(reports), () => process.exit());
