import { importJWK, type CryptoKey, type JSONWebKeySet } from "jose";

import { GuardError } from "./errors.js";
import { request } from "./gateway.js";
import { LogKey } from "./proof.js";

const maxAgeMs = 5 * 60_000;
const retryMs = 5_000;

export interface Keys {
  /** The keys that sign session tokens, by `kid`. */
  tokens: Map<string | undefined, CryptoKey | Uint8Array>;
  log: LogKey;
}

/** Holds a gateway's public keys. While fetching fails, it keeps those that it has. */
export class KeyCache {
  readonly #gateway: string;
  readonly #pinned?: LogKey;
  #keys?: Keys;
  #failure?: unknown;
  #fetching?: Promise<void>;
  #fetchedAt = -Infinity;
  #triedAt = -Infinity;

  constructor(gateway: string, pinned?: LogKey) {
    this.#gateway = gateway;
    this.#pinned = pinned;
  }

  /** Returns the keys, fetching them first if they are old or lack kid. */
  async get(kid: string | undefined, now: number): Promise<Keys> {
    // Only one request waits for old keys to be renewed.
    if (!this.#keys?.tokens.has(kid) || (now - this.#fetchedAt >= maxAgeMs && !this.#fetching)) {
      if (!this.#fetching && Math.abs(now - this.#triedAt) >= retryMs) {
        this.#triedAt = now;
        this.#fetching = this.#refresh(now).finally(() => (this.#fetching = undefined));
      }
      await this.#fetching;
    }
    if (!this.#keys) {
      throw new GuardError("keys_unavailable", "the guard cannot fetch the gateway's keys", { cause: this.#failure });
    }
    return this.#keys;
  }

  async #refresh(now: number): Promise<void> {
    // The log's key never rotates, so another could only be a forger's.
    const known = this.#pinned ?? this.#keys?.log;
    try {
      const [tokens, log] = await Promise.all([this.#fetchTokenKeys(), known ?? this.#fetchLogKey()]);
      this.#keys = { tokens, log };
      this.#fetchedAt = now;
    } catch (error) {
      this.#failure = error;
    }
  }

  async #fetchTokenKeys(): Promise<Keys["tokens"]> {
    const { keys } = JSON.parse(await this.#fetchText("jwks.json")) as JSONWebKeySet;
    const usable = keys.filter((key) => key.crv === "P-256" && key.kid);
    return new Map(await Promise.all(usable.map(async (key) => [key.kid, await importJWK(key, "ES256")] as const)));
  }

  async #fetchLogKey(): Promise<LogKey> {
    return new LogKey(await this.#fetchText("waybill-log-key"));
  }

  async #fetchText(name: string): Promise<string> {
    const response = await request(`${this.#gateway}/.well-known/${name}`);
    const text = await response.text();
    if (!response.ok) {
      throw new Error(`${response.url} answered HTTP ${response.status}`);
    }
    return text;
  }
}
