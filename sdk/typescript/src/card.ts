import type { Principal } from "./call.js";

/** Says that an agent runs the guard, and asks the gateway before each skill. */
export const guardExtension = "https://github.com/waybill-gateway/waybill/a2a/extensions/guard/v1";

/** Asks the gateway for a subject token with each message. */
export const delegationExtension = "https://api.p0.app/agentic/a2a/extensions/subject-delegation/v1";

/** The part of an agent card, of A2A 0.3 or 1.0, that declares extensions. */
export interface Extensible {
  capabilities?: { extensions?: { uri: string }[] };
}

/** Returns a copy of a card that declares the guard and, given the agent's identity, delegation to it. */
export function declareExtensions<Card extends Extensible>(card: Card, identity?: Principal): Card {
  const declared = [extension(guardExtension, "Checks each call's receipt.")];
  if (identity) {
    const params = { actor_identity: { iss: identity.issuer, sub: identity.subject } };
    declared.push(extension(delegationExtension, "Acts for its caller.", params));
  }
  const others = card.capabilities?.extensions?.filter(({ uri }) => !declared.some((ours) => ours.uri === uri)) ?? [];
  return { ...card, capabilities: { ...card.capabilities, extensions: [...others, ...declared] } };
}

function extension(uri: string, description: string, params?: object): { uri: string } & Record<string, unknown> {
  return { uri, description, required: false, ...(params && { params }) };
}
