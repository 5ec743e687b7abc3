import type { Receipt } from "./gen/waybill/v1/receipt_pb.js";

interface Send {
  params?: Send;
  message?: { metadata?: { subject_token?: unknown } };
}

const sends = new Set(["SendMessage", "SendStreamingMessage"]);
/** How a JSON string that holds a JWT begins. Without one, a body need not be parsed. */
const jwtStart = '"eyJ';
const comma = 0x2c;
const quote = 0x22;
const space = new Set(Buffer.from(" \t\r\n"));

/**
 * Takes `message.metadata.subject_token` out of a body that its receipt vouches for.
 *
 * The member is overwritten with spaces, in place, so every other byte and the
 * request's Content-Length stay as the gateway sent them.
 */
export function takeSubjectToken(body: Buffer, receipt: Receipt): string | undefined {
  if (!sends.has(receipt.operation) || !body.includes(jwtStart)) {
    return undefined;
  }
  // The path tells the binding. The body's shape cannot: a caller may add members of the other's.
  const root = JSON.parse(body.toString()) as Send;
  const send = /\/message:(send|stream)$/.test(receipt.dispatch?.path ?? "") ? root : root.params;
  const token = send?.message?.metadata?.subject_token;
  if (typeof token !== "string") {
    return undefined;
  }

  // The token was minted for this request, so nothing else in the body can spell it.
  const value = JSON.stringify(token);
  const valueStart = body.indexOf(value);
  const keyEnd = body.lastIndexOf(quote, valueStart - 1);
  const start = body.lastIndexOf(quote, keyEnd - 1);
  const end = valueStart + value.length;
  const [before, after] = [skipSpace(body, start - 1, -1), skipSpace(body, end, 1)];
  if (body[after] === comma) {
    body.fill(" ", start, after + 1);
  } else {
    body.fill(" ", body[before] === comma ? before : start, end);
  }
  return token;
}

function skipSpace(json: Buffer, from: number, step: 1 | -1): number {
  let at = from;
  while (space.has(json[at] ?? 0)) {
    at += step;
  }
  return at;
}
