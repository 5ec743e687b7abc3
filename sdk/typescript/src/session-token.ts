import { decodeProtectedHeader, errors, jwtVerify, type KeyInput } from "jose";

import { GuardError } from "./errors.js";

const maxTokenBytes = 16 << 10;

export function bearerToken(authorization: string): string {
  const token = /^Bearer +(\S.*)$/i.exec(authorization)?.[1];
  if (!token) {
    throw new GuardError("missing_token", "the request has no bearer token; call through the gateway");
  }
  return token;
}

/** Returns the `kid` that a token claims, if it has a readable one. */
export function claimedKeyId(token: string): string | undefined {
  try {
    return decodeProtectedHeader(token).kid;
  } catch {
    return undefined;
  }
}

/** Throws unless token is a live session token from this gateway for this audience. */
export async function verifySessionToken(
  token: string,
  key: KeyInput | undefined,
  issuer: string,
  audience: string,
  now: number,
): Promise<void> {
  if (!key || token.length > maxTokenBytes) {
    throw new GuardError("invalid_token", `the token is not signed by ${issuer}`);
  }
  try {
    await jwtVerify(token, key, {
      algorithms: ["ES256"],
      typ: "waybill-session+jwt",
      issuer,
      audience,
      requiredClaims: ["exp"],
      currentDate: new Date(now),
    });
  } catch (error) {
    throw error instanceof errors.JWTExpired
      ? new GuardError("token_expired", "the session token has expired")
      : new GuardError("invalid_token", `the token is not a session token from ${issuer} for ${audience}`);
  }
}
