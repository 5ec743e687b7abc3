const statuses = {
  missing_token: 401,
  keys_unavailable: 500,
  invalid_token: 401,
  token_expired: 401,
  missing_receipt: 403,
  malformed_proof: 403,
  untrusted_checkpoint: 403,
  invalid_proof: 403,
  denied: 403,
  receipt_expired: 403,
  audience_mismatch: 403,
  token_mismatch: 403,
  method_mismatch: 403,
  path_mismatch: 403,
  query_mismatch: 403,
  mcp_session_mismatch: 403,
  body_too_large: 413,
  body_mismatch: 403,
  replayed: 403,
  replay_memory_full: 429,
} as const;

/** The check that a request failed. */
export type GuardCode = keyof typeof statuses;

/** The guard refused a request. The message never quotes a token. */
export class GuardError extends Error {
  override readonly name = "GuardError";
  /** The HTTP status to answer with. */
  readonly status: number;

  constructor(
    readonly code: GuardCode,
    message: string,
    options?: ErrorOptions,
  ) {
    super(message, options);
    this.status = statuses[code];
  }
}

/** The gateway denied a skill. */
export class DeniedError extends Error {
  override readonly name = "DeniedError";

  constructor(
    readonly reason: string,
    detail: string,
    readonly receiptId: string,
    /** The access request that a review waits on, if one does. */
    readonly requestId = "",
  ) {
    super(`${reason}${detail && `: ${detail}`} (receipt ${receiptId})`);
  }
}

/** An access request ended without a grant. */
export class NotApprovedError extends Error {
  override readonly name = "NotApprovedError";

  constructor(
    /** `denied`, `expired` or `void`. */
    readonly state: string,
    readonly requestId: string,
    detail: string,
  ) {
    super(detail);
  }
}

/** No gateway token could be had. */
export class TokenError extends Error {
  override readonly name = "TokenError";

  constructor(
    /** An OAuth error code, such as `invalid_client`. */
    readonly code: string,
    message: string,
    readonly receiptId?: string,
  ) {
    super(message);
  }
}
