import assert from "node:assert/strict";
import { test } from "node:test";
import { setTimeout } from "node:timers/promises";

import { createAdmin } from "waybill/admin";

import { allow, everyTool, people, startGateway } from "./gateway.js";

test("requestAccess waits for a second person's answer", async (t) => {
  const gateway = await startGateway(t);
  const dana = gateway.person("dana");
  const target = { accessType: "tool", server: "tools", name: "close" };
  const ask = (id) => dana.requestAccess({ reason: "it is fixed", target, arguments: { id } });
  await gateway.apply({ mcpServer: { name: "tools", gateway: "default", url: "http://127.0.0.1:1/mcp" } });
  await assert.rejects(ask(1), /no_matching_policy/);
  await gateway.apply(allow("tools", everyTool));
  await ask(1);

  const review = { approvers: { principalKind: "person" }, show: ["id"] };
  await gateway.apply(allow("second-look", everyTool, { effect: "review", review }));
  const { approvals } = createAdmin(gateway.controller, await gateway.jwt(people, "lee", "waybill-admin"));
  async function respond(answer) {
    for (;;) {
      const [open] = (await approvals.listAccessRequests({ state: "open" })).requests;
      if (open) return (await approvals.answerAccessRequest({ id: open.id, answer })).request;
      await setTimeout(20, undefined, { signal: t.signal });
    }
  }
  const [, grant] = await Promise.all([ask(1), respond("approved")]);
  assert.deepEqual([grant.reason, grant.shown[0].json], ["it is fixed", "1"]);
  await Promise.all([assert.rejects(ask(2), { name: "NotApprovedError", state: "denied" }), respond("denied")]);
});
