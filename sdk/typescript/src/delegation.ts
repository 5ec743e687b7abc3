import type { Access } from "./access.js";
import { credentialsOf, currentCall, type Credentials, type Principal } from "./call.js";
import { TokenError } from "./errors.js";
import { gatewayUrl, type GatewayOptions } from "./gateway.js";
import { TokenSource, type JwtSource } from "./tokens.js";

export interface DelegationOptions extends GatewayOptions {
  /** Who this agent is: the issuer and subject of its own JWT. */
  identity: Principal;
  /** The agent's own JWT. */
  assertion: JwtSource;
}

/** Carries each call's chain on to other agents and to tools. One serves a whole agent. */
export class Delegation {
  /** The gateway's URL. */
  readonly gateway: string;
  /** Who this agent is. */
  readonly identity: Principal;
  readonly #options: DelegationOptions;
  readonly #sources = new WeakMap<Credentials, TokenSource>();

  constructor(options: DelegationOptions) {
    this.gateway = gatewayUrl(options);
    this.identity = options.identity;
    this.#options = { ...options };
  }

  /** Returns a gateway token for the current call's chain, with this agent as its newest actor. */
  async token(): Promise<string> {
    return this.#source().token();
  }

  /** A `fetch` that sends that token. It rejects any URL that is not the gateway's, and follows no redirect. */
  readonly fetch: typeof fetch = async (input, init) => this.#source().fetch(input, init);

  /** `TokenSource.requestAccess` for the current call's chain. */
  async requestAccess(access: Access, signal?: AbortSignal): Promise<void> {
    return this.#source().requestAccess(access, signal);
  }

  /** Without a subject token this throws: the agent never falls back to its own identity. */
  #source(): TokenSource {
    return this.#sources.getOrInsertComputed(credentialsOf(currentCall()), ({ gateway, subjectToken, now }) => {
      if (gateway !== this.gateway) {
        throw new TokenError(
          "invalid_target",
          `this call came through ${gateway}, and cannot be carried on at ${this.gateway}`,
        );
      }
      if (!subjectToken) {
        throw new TokenError(
          "invalid_request",
          "this call brought no subject token; only a message to an agent whose card declares delegation does",
        );
      }
      return new TokenSource({ ...this.#options, subjectToken: () => subjectToken, now });
    });
  }
}
