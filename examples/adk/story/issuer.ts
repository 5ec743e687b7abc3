import { generateKeyPairSync } from "node:crypto";

import { SignJWT, type JWTPayload } from "jose";

/** Stands in for an identity provider. The gateway is given its public key, so it serves nothing. */
export class Issuer {
  readonly #pair = generateKeyPairSync("ec", { namedCurve: "P-256" });
  readonly jwks = JSON.stringify({ keys: [this.#pair.publicKey.export({ format: "jwk" })] });
  readonly url: string;

  constructor(url: string) {
    this.url = url;
  }

  sign(subject: string, claims?: JWTPayload): Promise<string> {
    return new SignJWT({ ...claims, iss: this.url, sub: subject, aud: "waybill" })
      .setProtectedHeader({ alg: "ES256" })
      .setIssuedAt()
      .setExpirationTime("1h")
      .sign(this.#pair.privateKey);
  }
}
