import { readFile } from "node:fs/promises";

import { requestAccess, type Access } from "./access.js";
import { TokenError } from "./errors.js";
import { gatewayUrl, isAtGateway, request, timeoutMs, type GatewayOptions } from "./gateway.js";

/** Gives a JWT from an identity provider. It is called for every exchange, so it can rotate. */
export type JwtSource = () => string | Promise<string>;

const encodingByMark: Partial<Record<string, string>> = { fffe: "utf-16le", feff: "utf-16be" };

/** Returns a source that reads a file each time, as a projected Kubernetes token needs. */
export function jwtFile(path: string): JwtSource {
  return async () => {
    const bytes = await readFile(path);
    const jwt = new TextDecoder(encodingByMark[bytes.toString("hex", 0, 2)] ?? "utf-8").decode(bytes).trim();
    if (!jwt) {
      throw new TokenError("invalid_request", `${path} is empty`);
    }
    return jwt;
  };
}

export interface TokenSourceOptions extends GatewayOptions {
  /** The agent's own JWT. Alone, it begins a chain as that agent. */
  assertion?: JwtSource;
  /** A person's JWT, which begins a chain as that person. With `assertion`, the agent is the actor. */
  subjectToken?: JwtSource;
  /** The clock, in milliseconds since the epoch. */
  now?: () => number;
}

interface TokenReply {
  access_token?: string;
  expires_in?: number;
  error?: string;
  error_description?: string;
}

/** A token is renewed this long before it expires, or halfway through a shorter life. */
const renewalMarginMs = 30_000;

/** Gets a gateway token on first use, and another when that one is about to expire. */
export class TokenSource {
  /** The gateway's URL. */
  readonly gateway: string;
  readonly #options: TokenSourceOptions;
  readonly #now: () => number;
  #token?: Promise<string>;
  #renewAt = 0;

  constructor(options: TokenSourceOptions) {
    if (!options.assertion && !options.subjectToken) {
      throw new TypeError("a token source needs an assertion, a subjectToken or both");
    }
    this.#options = options;
    this.gateway = gatewayUrl(options);
    this.#now = options.now ?? Date.now;
  }

  /** Returns a gateway token. Concurrent callers share one exchange, and a failure is not kept. */
  token(): Promise<string> {
    if (!this.#token || this.#now() >= this.#renewAt) {
      const deadline = AbortSignal.timeout(timeoutMs);
      this.#renewAt = Infinity;
      this.#token = untilAborted(this.#exchange(deadline), deadline).catch((error: unknown) => {
        this.#token = undefined;
        throw error;
      });
    }
    return this.#token;
  }

  /** A `fetch` that sends the token. It rejects any URL that is not the gateway's, and follows no redirect. */
  readonly fetch: typeof fetch = async (input, init) => {
    const given: Partial<Request> & { url: string } = input instanceof Request ? input : { url: input.toString() };
    if (!isAtGateway(given.url, this.gateway)) {
      throw new TypeError(
        `refusing to call ${new URL(given.url).origin}: this fetch calls only the gateway, ${this.gateway}`,
      );
    }
    const headers = new Headers(init?.headers ?? given.headers);
    const token = this.token();
    headers.set("Authorization", `Bearer ${await untilAborted(token, init?.signal ?? given.signal)}`);
    const response = await fetch(input, { ...init, headers, redirect: "manual" });
    if (response.status === 401 && this.#token === token) {
      this.#token = undefined;
    }
    return response;
  };

  /**
   * Asks for whatever approvals a call needs, and resolves once it may be made: at once, if no review holds it.
   * A refusal by an approver, or no answer in time, is a `NotApprovedError`.
   */
  requestAccess(access: Access, signal?: AbortSignal): Promise<void> {
    return requestAccess(this.gateway, this.fetch, access, signal);
  }

  async #exchange(signal: AbortSignal): Promise<string> {
    const { assertion, subjectToken } = this.#options;
    const form = new URLSearchParams({ grant_type: "client_credentials" });
    if (subjectToken) {
      form.set("grant_type", "urn:ietf:params:oauth:grant-type:token-exchange");
      form.set("subject_token_type", "urn:ietf:params:oauth:token-type:jwt");
      form.set("subject_token", await read(subjectToken, "subjectToken"));
    }
    if (assertion) {
      form.set("client_assertion_type", "urn:ietf:params:oauth:client-assertion-type:jwt-bearer");
      form.set("client_assertion", await read(assertion, "assertion"));
    }

    const asked = this.#now();
    const response = await request(`${this.gateway}/token`, { method: "POST", body: form, signal });
    const reply = (await response.json().catch(() => null)) as TokenReply | null;
    if (!response.ok || !reply?.access_token) {
      throw new TokenError(
        reply?.error ?? "server_error",
        reply?.error_description ?? `the token endpoint answered HTTP ${response.status} with no token`,
        response.headers.get("Waybill-Receipt-Id") ?? undefined,
      );
    }
    const lifeMs = (reply.expires_in ?? 0) * 1000;
    this.#renewAt = asked + lifeMs - Math.min(renewalMarginMs, lifeMs / 2);
    return reply.access_token;
  }
}

/** Refuses an empty JWT, which the gateway would take as absent, and so begin a different chain. */
async function read(source: JwtSource, name: string): Promise<string> {
  const jwt = await source();
  if (!jwt.trim()) {
    throw new TokenError("invalid_request", `the ${name} is empty`);
  }
  return jwt;
}

/** Stops waiting for work once signal aborts. The work goes on, since others may share it. */
function untilAborted<Result>(work: Promise<Result>, signal?: AbortSignal): Promise<Result> {
  return new Promise((resolve, reject) => {
    const abort = (): void => {
      reject(signal?.reason as Error);
    };
    if (signal?.aborted) {
      abort();
    }
    signal?.addEventListener("abort", abort);
    void work.then(resolve, reject).finally(() => signal?.removeEventListener("abort", abort));
  });
}
