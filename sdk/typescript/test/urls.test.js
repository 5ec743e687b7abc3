import assert from "node:assert/strict";
import { test } from "node:test";

import { Delegation, Guard, TokenSource } from "waybill";
import { createAdmin } from "waybill/admin";

import urls from "../../testdata/gateway-urls.json" with { type: "json" };
import { listen } from "./support.js";

test("plain HTTP is for loopback, or behind TLS", () => {
  const assertion = () => "jwt";
  for (const make of [
    (options) => new Guard({ ...options, audience: "http://agent.example.com" }),
    (options) => new TokenSource({ ...options, assertion }),
    (options) => new Delegation({ ...options, assertion, identity: { issuer: "i", subject: "s" } }),
    ({ gateway, behindTls }) => createAdmin(gateway, "token", { behindTls }),
  ]) {
    for (const gateway of urls.private) make({ gateway });
    for (const gateway of urls.exposed) {
      assert.throws(() => make({ gateway }), /must be https or a loopback address; or set behindTls/, gateway);
      make({ gateway, behindTls: true });
    }
  }
});

test("a URL with a password is refused, and not quoted", () => {
  assert.throws(() => new TokenSource({ gateway: urls.withPassword, assertion: () => "jwt" }), {
    message: "the gateway must be an http or https URL with no user name or password",
  });
});

test("an admin's request follows no redirect", async (t) => {
  const paths = [];
  const { url } = await listen(t, (request, response) => {
    response.writeHead(paths.push(request.url) === 1 ? 307 : 404, { Location: "/elsewhere" }).end();
  });
  await assert.rejects(createAdmin(url, "token").receipts.listReceipts({}));
  assert.deepEqual(paths, ["/waybill.v1.ReceiptService/ListReceipts"]);
});
