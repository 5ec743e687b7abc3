/** The agent's side of a Waybill gateway: the guard, delegation and gateway tokens. */

export type { Access } from "./access.js";
export { authorize, currentCall, type Call, type Principal } from "./call.js";
export { declareExtensions, delegationExtension, guardExtension, type Extensible } from "./card.js";
export { Delegation, type DelegationOptions } from "./delegation.js";
export { DeniedError, GuardError, NotApprovedError, TokenError, type GuardCode } from "./errors.js";
export type { GatewayOptions } from "./gateway.js";
export type { Receipt } from "./gen/waybill/v1/receipt_pb.js";
export { Guard, type GuardOptions, type GuardRequest } from "./guard.js";
export { middleware, type Middleware } from "./middleware.js";
export { jwtFile, TokenSource, type JwtSource, type TokenSourceOptions } from "./tokens.js";
