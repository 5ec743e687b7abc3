import { createClient, type Client } from "@connectrpc/connect";
import { createConnectTransport } from "@connectrpc/connect-web";

import { Call, expiryOf } from "./call.js";
import { GuardError, type GuardCode } from "./errors.js";
import { gatewayUrl, httpUrl, request as requestGateway, timeoutMs, type GatewayOptions } from "./gateway.js";
import { DecisionService } from "./gen/waybill/v1/decision_service_pb.js";
import type { Receipt } from "./gen/waybill/v1/receipt_pb.js";
import { KeyCache } from "./keys.js";
import { provenReceipt, sha256 } from "./proof.js";
import { ReplayMemory } from "./replays.js";
import { bearerToken, claimedKeyId, verifySessionToken } from "./session-token.js";
import { takeSubjectToken } from "./subject-token.js";

export interface GuardOptions extends GatewayOptions {
  /** This agent's or server's URL, exactly as its Bridge or McpServer gives it. */
  audience: string;
  /** The log's public key. By default it is fetched from the gateway. */
  logKey?: string;
  /** The largest body to read. The default is 16 MiB. */
  maxBodyBytes?: number;
  /** How many unexpired receipts to remember. The default is 1,000,000. */
  replayCapacity?: number;
  /** The clock, in milliseconds since the epoch. */
  now?: () => number;
}

/** An HTTP request, from any framework. */
export interface GuardRequest {
  method: string;
  /** The path and query as they were sent, not decoded. */
  target: string;
  /** Asked for lower-case names. A header sent twice must read as its values joined by ", ". */
  headers: { get(name: string): string | null | undefined };
  /** Read only once the headers have passed. */
  body: Uint8Array | AsyncIterable<Uint8Array> | null;
}

const cardPath = "/.well-known/agent-card.json";

/** Lets a request in only if the gateway allowed and logged that exact request. Make one for each audience. */
export class Guard {
  readonly maxBodyBytes: number;
  readonly #gateway: string;
  readonly #audience: string;
  /** The audience's path, which a proxy may strip. */
  readonly #prefix: string;
  readonly #now: () => number;
  readonly #keys: KeyCache;
  readonly #replays: ReplayMemory;
  readonly #decisions: Client<typeof DecisionService>;

  constructor(options: GuardOptions) {
    this.maxBodyBytes = positive("maxBodyBytes", options.maxBodyBytes ?? 16 << 20);
    this.#gateway = gatewayUrl(options);
    this.#audience = options.audience;
    this.#prefix = httpUrl("audience", options.audience).pathname.replace(/\/$/, "");
    this.#now = options.now ?? Date.now;
    this.#keys = new KeyCache(this.#gateway, this.#now, options.logKey);
    this.#replays = new ReplayMemory(positive("replayCapacity", options.replayCapacity ?? 1_000_000));
    this.#decisions = createClient(
      DecisionService,
      createConnectTransport({ baseUrl: this.#gateway, fetch: requestGateway, defaultTimeoutMs: timeoutMs }),
    );
  }

  /** Reports whether a request is for the agent's card, which is served with no check and no caller. */
  isPublic({ method, target, headers }: Omit<GuardRequest, "body">): boolean {
    const [path] = splitTarget(target);
    // A handler that ignores the path must find neither a call nor an MCP stream in it.
    const hasBody = Number(headers.get("content-length") ?? 0) !== 0 || !!headers.get("transfer-encoding");
    const streams = !!headers.get("mcp-session-id") || /text\/event-stream/i.test(headers.get("accept") ?? "");
    return method === "GET" && !hasBody && !streams && (path === cardPath || path === this.#prefix + cardPath);
  }

  /** Makes the checks of docs/guard.md in order, and rejects with a GuardError at the first that fails. */
  async check(request: GuardRequest): Promise<Call> {
    const sessionToken = bearerToken(request.headers.get("authorization") ?? "");
    const kid = claimedKeyId(sessionToken);
    const keys = await this.#keys.get(kid);
    await verifySessionToken(sessionToken, keys.tokens.get(kid), this.#gateway, this.#audience, this.#now());

    const proof = request.headers.get("waybill-receipt") ?? "";
    const receipt = provenReceipt(proof, keys.log);
    demand(receipt.outcome === "allow", "denied", "the receipt records a denial");
    demand(this.#now() < expiryOf(receipt), "receipt_expired", "the receipt has expired");
    this.#checkDispatch(receipt, request, sessionToken);

    const body = await readBody(request.body, this.maxBodyBytes);
    demand(
      receipt.dispatchDigest === `sha256:${sha256(body).toString("hex")}`,
      "body_mismatch",
      "the receipt is for another body",
    );
    this.#replays.admit(receipt.id, expiryOf(receipt), this.#now());

    const subjectToken = takeSubjectToken(body, receipt);
    return new Call(receipt, body, {
      gateway: this.#gateway,
      decisions: this.#decisions,
      now: this.#now,
      sessionToken,
      proof,
      subjectToken,
    });
  }

  #checkDispatch({ dispatch }: Receipt, request: GuardRequest, sessionToken: string): void {
    const [path, query] = splitTarget(request.target);
    const mcpSession = request.headers.get("mcp-session-id") ?? "";
    const match = (holds: boolean, code: GuardCode, what: string): void => {
      demand(holds, code, `the receipt is for another ${what}`);
    };
    demand(dispatch?.audience === this.#audience, "audience_mismatch", `the receipt is not for ${this.#audience}`);
    match(isHashOf(dispatch.sessionTokenHash, sessionToken), "token_mismatch", "session token");
    match(dispatch.method === request.method, "method_mismatch", "method");
    match(this.#isPath(dispatch.path, path), "path_mismatch", "path");
    match(isHashOf(dispatch.queryHash, query), "query_mismatch", "query");
    match(isHashOf(dispatch.mcpSessionHash, mcpSession), "mcp_session_mismatch", "MCP session");
  }

  #isPath(sent: string, received: string): boolean {
    const stripped = received.startsWith("/") && sent === this.#prefix + received;
    return sent === received || stripped || (sent === this.#prefix && received === "/");
  }
}

function demand(holds: boolean, code: GuardCode, message: string): asserts holds {
  if (!holds) {
    throw new GuardError(code, message);
  }
}

function isHashOf(hash: Uint8Array, text: string): boolean {
  return text === "" ? hash.length === 0 : sha256(text).equals(hash);
}

function splitTarget(target: string): [path: string, query: string] {
  const mark = target.indexOf("?");
  return mark < 0 ? [target, ""] : [target.slice(0, mark), target.slice(mark + 1)];
}

/** Returns a copy of a body. */
async function readBody(body: GuardRequest["body"], limit: number): Promise<Buffer> {
  const chunks: Uint8Array[] = [];
  let size = 0;
  try {
    for await (const chunk of body instanceof Uint8Array ? [body] : (body ?? [])) {
      size += chunk.length;
      demand(size <= limit, "body_too_large", `the body is over ${limit} bytes`);
      chunks.push(chunk);
    }
  } catch (cause) {
    throw cause instanceof GuardError
      ? cause
      : new GuardError("body_mismatch", "the body did not arrive whole", { cause });
  }
  return Buffer.concat(chunks);
}

function positive(name: string, value: number): number {
  if (!Number.isSafeInteger(value) || value <= 0) {
    throw new RangeError(`${name} must be a positive integer, not ${value}`);
  }
  return value;
}
