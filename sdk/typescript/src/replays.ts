import { GuardError } from "./errors.js";

/** Remembers the receipts that were let in, each until it has expired. */
export class ReplayMemory {
  /** Ids by the second in which they expire, so that each second is forgotten at once. */
  readonly #seconds = new Map<number, Set<string>>();
  readonly #capacity: number;
  #size = 0;
  /** The latest second dropped. Receipts up to it stay refused even if the clock is set back. */
  #forgotten = 0;

  constructor(capacity: number) {
    this.#capacity = capacity;
  }

  /** Records an id, or throws if it has expired or was seen before, or there is no room. Times are in milliseconds. */
  admit(id: string, expiry: number, now: number): void {
    for (const [second, ids] of this.#seconds) {
      if (second * 1000 <= now) {
        this.#size -= ids.size;
        this.#forgotten = Math.max(this.#forgotten, second);
        this.#seconds.delete(second);
      }
    }
    const second = Math.ceil(expiry / 1000);
    if (now >= expiry || second <= this.#forgotten) {
      throw new GuardError("receipt_expired", "the receipt has expired");
    }
    const ids = this.#seconds.get(second) ?? new Set();
    if (ids.has(id)) {
      throw new GuardError("replayed", "the receipt has been used");
    }
    if (this.#size >= this.#capacity) {
      throw new GuardError("replay_memory_full", `the guard already remembers ${this.#capacity} unexpired receipts`);
    }
    this.#seconds.set(second, ids.add(id));
    this.#size++;
  }
}
