import { createHash, createPublicKey, verify, type KeyObject } from "node:crypto";
import { inflateRawSync } from "node:zlib";

import { fromBinary } from "@bufbuild/protobuf";

import { GuardError } from "./errors.js";
import { EntrySchema, type Entry } from "./gen/waybill/v1/log_pb.js";
import { ProofSchema, type Proof } from "./gen/waybill/v1/proof_pb.js";
import type { Receipt } from "./gen/waybill/v1/receipt_pb.js";

const maxProofLength = 4096;
const maxEntryBytes = 16 << 10;
const hashBytes = 32;
const keyIdBytes = 4;
const ed25519 = 1;
const leafPrefix = Uint8Array.of(0);
const nodePrefix = Uint8Array.of(1);

export function sha256(...parts: (Uint8Array | string)[]): Buffer {
  return parts.reduce((hash, part) => hash.update(part), createHash("sha256")).digest();
}

/** The log as one checkpoint saw it. */
interface Tree {
  size: bigint;
  root: Buffer;
}

/** The public key of a receipt log. */
export class LogKey {
  readonly #name: string;
  readonly #id: Buffer;
  readonly #key: KeyObject;

  /** Reads a verifier key in the form of c2sp.org/signed-note: NAME+ID+KEY. */
  constructor(text: string) {
    const [, name = "", id = "", encoded = ""] = /^([^+\s]+)\+([0-9a-f]{8})\+(\S+)$/.exec(text.trim()) ?? [];
    const key = Buffer.from(encoded, "base64");
    this.#name = name;
    this.#id = sha256(name, "\n", key).subarray(0, keyIdBytes);
    if (key[0] !== ed25519 || this.#id.toString("hex") !== id) {
      throw new TypeError("the log's key is not an Ed25519 verifier key, as in NAME+ID+KEY");
    }
    this.#key = createPublicKey({
      format: "jwk",
      key: { kty: "OKP", crv: "Ed25519", x: key.toString("base64url", 1) },
    });
  }

  /** Returns the tree in a C2SP checkpoint, if this key signed it. */
  open(checkpoint: string): Tree | undefined {
    const textEnd = checkpoint.lastIndexOf("\n\n") + 1;
    const text = checkpoint.slice(0, textEnd);
    const signer = `— ${this.#name} `;
    const signature = checkpoint
      .slice(textEnd)
      .split("\n")
      .filter((line) => line.startsWith(signer))
      .map((line) => line.slice(signer.length))
      // Node's decoder would pass over any other character.
      .filter((encoded) => /^[A-Za-z0-9+/]+={0,2}$/.test(encoded))
      .map((encoded) => Buffer.from(encoded, "base64"))
      .find((bytes) => bytes.subarray(0, keyIdBytes).equals(this.#id));
    if (!signature || !verify(null, Buffer.from(text), this.#key, signature.subarray(keyIdBytes))) {
      return undefined;
    }
    const [origin, size = "", root = ""] = text.split("\n");
    return origin === this.#name && /^\d+$/.test(size)
      ? { size: BigInt(size), root: Buffer.from(root, "base64") }
      : undefined;
  }
}

/** Returns the receipt that a `Waybill-Receipt` header proves to be in the log, or throws. */
export function provenReceipt(header: string, key: LogKey): Receipt {
  if (!header) {
    throw new GuardError("missing_receipt", "the request has no Waybill-Receipt; call through the gateway");
  }
  const wellFormed = header.length <= maxProofLength && header.length % 4 !== 1 && /^[\w-]+$/.test(header);
  const proof = wellFormed ? decodeProof(Buffer.from(header, "base64url")) : undefined;
  if (!proof) {
    throw new GuardError("malformed_proof", "Waybill-Receipt does not hold a proof");
  }
  const tree = key.open(proof.checkpoint);
  if (!tree) {
    throw new GuardError("untrusted_checkpoint", "the checkpoint is not signed by the log's key");
  }
  const entry = decodeEntry(proof.entry);
  if (entry?.record.case !== "receipt" || !includes(tree, entry.index, proof)) {
    throw new GuardError("invalid_proof", "the proof does not show a receipt in the log");
  }
  return entry.record.value;
}

function decodeProof(bytes: Uint8Array): Proof | undefined {
  try {
    const proof = fromBinary(ProofSchema, bytes);
    if (proof.deflatedEntry.length > 0) {
      proof.entry = inflateRawSync(proof.deflatedEntry, { maxOutputLength: maxEntryBytes });
    }
    return proof;
  } catch {
    return undefined;
  }
}

function decodeEntry(bytes: Uint8Array): Entry | undefined {
  try {
    return fromBinary(EntrySchema, bytes);
  } catch {
    return undefined;
  }
}

/** Reports whether a proof's audit path leads from the leaf at index to the tree's root (RFC 9162 section 2.1.3). */
function includes(tree: Tree, index: bigint, proof: Proof): boolean {
  let hash = sha256(leafPrefix, proof.entry);
  let used = 0;
  const sibling = (): Uint8Array => proof.path.subarray(used, (used += hashBytes));
  // The last node of a level has no sibling if it is a left child, and moves up unchanged.
  for (let node = index, last = tree.size - 1n; last > 0n; node >>= 1n, last >>= 1n) {
    if (node % 2n === 1n) {
      hash = sha256(nodePrefix, sibling(), hash);
    } else if (node < last) {
      hash = sha256(nodePrefix, hash, sibling());
    }
  }
  return index >= 0n && index < tree.size && used === proof.path.length && hash.equals(tree.root);
}
