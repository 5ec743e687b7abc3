/** The controller's API: generated messages and services, and clients for them. */

import { createClient, type Client, type Interceptor } from "@connectrpc/connect";
import { createConnectTransport } from "@connectrpc/connect-web";

import { demandPrivate, type GatewayOptions } from "./gateway.js";
import { ApprovalService } from "./gen/waybill/v1/approval_service_pb.js";
import { ReceiptService } from "./gen/waybill/v1/receipt_service_pb.js";
import { ResourceService } from "./gen/waybill/v1/resource_service_pb.js";
import { SecretService } from "./gen/waybill/v1/secret_service_pb.js";

export * from "./gen/waybill/v1/access_request_pb.js";
export * from "./gen/waybill/v1/approval_service_pb.js";
export * from "./gen/waybill/v1/receipt_pb.js";
export * from "./gen/waybill/v1/receipt_service_pb.js";
export * from "./gen/waybill/v1/resource_pb.js";
export * from "./gen/waybill/v1/resource_service_pb.js";
export * from "./gen/waybill/v1/secret_service_pb.js";

export interface Admin {
  resources: Client<typeof ResourceService>;
  receipts: Client<typeof ReceiptService>;
  secrets: Client<typeof SecretService>;
  approvals: Client<typeof ApprovalService>;
}

/** Returns clients for the controller at a URL, which send an admin token. */
export function createAdmin(controller: string, token: string, options: Pick<GatewayOptions, "behindTls"> = {}): Admin {
  demandPrivate("controller", controller, options.behindTls);
  const authenticate: Interceptor = (next) => (request) => {
    request.header.set("Authorization", `Bearer ${token.trim()}`);
    return next(request);
  };
  const transport = createConnectTransport({
    baseUrl: controller,
    useBinaryFormat: true,
    interceptors: [authenticate],
  });
  return {
    resources: createClient(ResourceService, transport),
    receipts: createClient(ReceiptService, transport),
    secrets: createClient(SecretService, transport),
    approvals: createClient(ApprovalService, transport),
  };
}
