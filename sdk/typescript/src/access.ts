import { ConnectError, createClient } from "@connectrpc/connect";
import { createConnectTransport } from "@connectrpc/connect-web";
import type { JsonObject } from "@bufbuild/protobuf";

import { NotApprovedError, TokenError } from "./errors.js";
import { GrantService } from "./gen/waybill/v1/grant_service_pb.js";

/** A call that is yet to be made. */
export interface Access {
  /** Why, for the approver. */
  reason: string;
  target:
    | { accessType: "agent"; bridge: string; name: string }
    | { accessType: "tool" | "prompt" | "resource"; server: string; name: string };
  /** A tool's or a prompt's arguments. */
  arguments?: JsonObject;
  /** The message to an agent and its request's metadata, as policies see them. */
  message?: JsonObject;
  metadata?: JsonObject;
  /** Only for a guarded agent: what its guard will ask. */
  skill?: string;
  action?: string;
  resource?: string;
}

/** How long the gateway holds each question before it is asked again. */
const waitSeconds = 20;
const timeoutMs = 35_000;

/** Asks through a `fetch` that sends a gateway token, until the answer is not "open". */
export async function requestAccess(
  baseUrl: string,
  send: typeof fetch,
  access: Access,
  signal?: AbortSignal,
): Promise<void> {
  const grants = createClient(GrantService, createConnectTransport({ baseUrl, fetch: send }));
  let answer = { state: "open", requestId: "", detail: "" };
  while (answer.state === "open") {
    answer = await grants
      .requestAccess({ ...access, waitSeconds, requestId: answer.requestId }, { signal, timeoutMs })
      .catch((error: unknown) => {
        throw error instanceof ConnectError && error.cause instanceof TokenError ? error.cause : error;
      });
  }
  if (answer.state !== "approved") {
    throw new NotApprovedError(answer.state, answer.requestId, answer.detail);
  }
}
