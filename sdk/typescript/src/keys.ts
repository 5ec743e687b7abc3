import { importJWK, type CryptoKey, type JSONWebKeySet } from "jose";

import { GuardError } from "./errors.js";
import { request } from "./gateway.js";
import { LogKey } from "./proof.js";

const maxAgeMs = 5 * 60_000;
const retryMs = 5_000;
const fetchTimeoutMs = 5_000;

export interface Keys {
  /** The keys that sign session tokens, by `kid`. */
  tokens: Map<string | undefined, CryptoKey | Uint8Array>;
  log: LogKey;
}

/** Holds a gateway's public keys. While fetching fails, it keeps those that it has. */
export class KeyCache {
  readonly #gateway: string;
  readonly #now: () => number;
  /** As pinned or first fetched. It never rotates, so another could only be a forger's. */
  #log?: LogKey;
  #keys?: Keys;
  #fetching?: Promise<void>;
  #fetchedAt = -Infinity;
  #triedAt = -Infinity;

  constructor(gateway: string, now: () => number, logKey?: string) {
    this.#gateway = gateway;
    this.#now = now;
    this.#log = logKey === undefined ? undefined : new LogKey(logKey);
  }

  /** Returns the keys, fetching them first if they are old or lack kid. */
  async get(kid: string | undefined): Promise<Keys> {
    const now = this.#now();
    // Only one request waits for old keys to be renewed.
    if (!this.#keys?.tokens.has(kid) || (now - this.#fetchedAt >= maxAgeMs && !this.#fetching)) {
      if (Math.abs(now - this.#triedAt) >= retryMs) {
        this.#fetching ??= this.#refresh();
      }
      await this.#fetching;
    }
    if (!this.#keys) {
      throw new GuardError("keys_unavailable", "the guard cannot fetch the gateway's keys");
    }
    return this.#keys;
  }

  async #refresh(): Promise<void> {
    try {
      const tokens = await this.#fetchTokenKeys();
      this.#log ??= new LogKey(await this.#fetchText("waybill-log-key"));
      this.#keys = { tokens, log: this.#log };
      this.#fetchedAt = this.#now();
    } catch (error) {
      console.warn("waybill: the guard cannot fetch the gateway's keys:", error);
    }
    this.#triedAt = this.#now();
    this.#fetching = undefined;
  }

  async #fetchTokenKeys(): Promise<Keys["tokens"]> {
    const { keys } = JSON.parse(await this.#fetchText("jwks.json")) as JSONWebKeySet;
    const usable = keys.filter((key) => key.crv === "P-256" && key.kid);
    return new Map(await Promise.all(usable.map(async (key) => [key.kid, await importJWK(key, "ES256")] as const)));
  }

  async #fetchText(name: string): Promise<string> {
    const response = await request(`${this.#gateway}/.well-known/${name}`, {
      signal: AbortSignal.timeout(fetchTimeoutMs),
    });
    const text = await response.text();
    if (!response.ok) {
      throw new Error(`${response.url} answered HTTP ${response.status}`);
    }
    return text;
  }
}
