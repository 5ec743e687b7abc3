// Adds a bridge and lists the newest receipts:
//
//   node examples/admin.js http://127.0.0.1:8420 DATA_DIR/admin.token
import { readFile } from "node:fs/promises";

import { createAdmin } from "waybill/admin";

const [controller, tokenFile] = process.argv.slice(2);
const admin = createAdmin(controller, await readFile(tokenFile, "utf8"));

const bridge = { name: "research", gateway: "default", agentHost: "https://agents.example.com" };
const { differences } = await admin.resources.applyResources({
  resources: [{ kind: { case: "bridge", value: bridge } }],
});
for (const { ref, action } of differences) {
  console.log(ref?.kind, ref?.name, action);
}

const { decisions } = await admin.receipts.listReceipts({ pageSize: 20 });
for (const { receipt } of decisions) {
  console.log(receipt?.id, receipt?.outcome, receipt?.operation, JSON.stringify(receipt?.subject?.subject));
}
