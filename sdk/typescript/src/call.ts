import { AsyncLocalStorage } from "node:async_hooks";

import { timestampMs } from "@bufbuild/protobuf/wkt";
import type { Client } from "@connectrpc/connect";

import { DeniedError } from "./errors.js";
import type { DecisionService } from "./gen/waybill/v1/decision_service_pb.js";
import type { Receipt } from "./gen/waybill/v1/receipt_pb.js";

/** A person or an agent. */
export interface Principal {
  /** Who vouches for it. */
  readonly issuer: string;
  /** Its name at that issuer. */
  readonly subject: string;
}

/** What a call needs to speak to the gateway. It is kept in a WeakMap, so that logging a Call does not show it. */
export interface Credentials {
  gateway: string;
  decisions: Client<typeof DecisionService>;
  now: () => number;
  sessionToken: string;
  proof: string;
  subjectToken: string | undefined;
}

const running = new AsyncLocalStorage<Call>();
const credentials = new WeakMap<Call, Credentials>();

/** One request that the guard has verified. */
export class Call {
  /** Who began the chain. */
  readonly subject: Principal;
  /** Who made this call. In a chain of one, the subject. */
  readonly actor: Principal;
  /** Everyone from the subject to the actor, in order. */
  readonly chain: readonly Principal[];

  constructor(
    /** The gateway's decision. */
    readonly receipt: Receipt,
    /** The request's body without its subject token. Serve this, not the original. */
    readonly body: Uint8Array,
    secret: Credentials,
  ) {
    this.subject = principal(receipt.subject);
    this.actor = principal(receipt.actor);
    this.chain = receipt.chain.map(principal);
    credentials.set(this, secret);
  }

  /** Runs work, and all that it starts, with this as the current call. */
  run<Result>(work: () => Result): Result {
    return running.run(this, work);
  }

  /** Drops the call's tokens, so that whatever it left running can no longer authorize or delegate. */
  end(): void {
    credentials.delete(this);
  }

  /**
   * Resolves if the chain may run a skill. A denial rejects with a DeniedError, and
   * a gateway that gives no decision with a ConnectError.
   */
  async authorize(skill: string, action = "", resource = ""): Promise<void> {
    if (!skill) {
      throw new TypeError("authorize needs a skill");
    }
    const { receipt } = this;
    const { decisions, now, sessionToken, proof } = credentialsOf(this);
    const sameFacts = receipt.skill === skill && receipt.action === action && receipt.resource === resource;
    if (sameFacts && receipt.basis === "full" && now() < expiryOf(receipt)) {
      return;
    }
    const headers = { Authorization: `Bearer ${sessionToken}` };
    const decision = await decisions.authorize({ receipt: proof, skill, action, resource }, { headers });
    if (decision.outcome !== "allow") {
      throw new DeniedError(decision.reason, decision.detail, decision.receiptId, decision.requestId);
    }
  }
}

/** Returns the call that the running code serves. Outside one, it throws. */
export function currentCall(): Call {
  const call = running.getStore();
  if (!call) {
    throw new Error(
      "there is no verified call here: this code must run behind the guard's middleware, or inside Call.run",
    );
  }
  return call;
}

/** Resolves if the current call's chain may run a skill, and otherwise rejects. */
export async function authorize(skill: string, action?: string, resource?: string): Promise<void> {
  await currentCall().authorize(skill, action, resource);
}

export function credentialsOf(call: Call): Credentials {
  const held = credentials.get(call);
  if (!held) {
    throw new Error("the call has ended, and nothing more can be done for its chain");
  }
  return held;
}

/** Returns when a receipt expires, in milliseconds since the epoch. */
export function expiryOf(receipt: Receipt): number {
  return receipt.expireTime ? timestampMs(receipt.expireTime) : 0;
}

function principal(named: Principal | undefined): Principal {
  return { issuer: named?.issuer ?? "", subject: named?.subject ?? "" };
}
