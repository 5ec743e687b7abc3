/** The adapter for Google's Agent Development Kit, `@google/adk`. */

import { AGENT_CARD_PATH, type AgentCard } from "@a2a-js/sdk";
import { ClientFactory, JsonRpcTransportFactory, RestTransportFactory } from "@a2a-js/sdk/client";
import {
  DefaultRequestHandler,
  InMemoryTaskStore,
  type ExecutionEventBus,
  type RequestContext,
  type TaskStore,
  type User,
} from "@a2a-js/sdk/server";
import { agentCardHandler, jsonRpcHandler, restHandler } from "@a2a-js/sdk/server/express";
import * as adk from "@google/adk";
import express from "express";

import { authorize, currentCall } from "./call.js";
import { declareExtensions } from "./card.js";
import type { Delegation } from "./delegation.js";
import { Guard, type GuardOptions } from "./guard.js";
import { middleware } from "./middleware.js";
import type { TokenSource } from "./tokens.js";

export interface ToA2aOptions
  extends GuardOptions, Pick<adk.ToA2aOptions, "runner" | "sessionService" | "memoryService" | "artifactService"> {
  /** Lets the agent act for its callers. Without it, chains end here. */
  delegation?: Delegation;
  /** A card to serve in place of the one that ADK builds. Waybill's extensions are added to either. */
  agentCard?: AgentCard;
  /** Where tasks are kept. The default is in memory. */
  taskStore?: TaskStore;
}

/** Stands in for ADK's `toA2a`. It returns an Express app that serves the agent behind the guard, under its audience's path. */
export async function toA2a(
  agent: Parameters<typeof adk.toA2a>[0],
  options: ToA2aOptions,
): Promise<express.Application> {
  const guard = new Guard(options);
  const base = options.audience.replace(/\/$/, "");
  const card =
    options.agentCard ??
    (await adk.getA2AAgentCard(agent, [
      { url: `${base}/jsonrpc`, transport: "JSONRPC" },
      { url: `${base}/rest`, transport: "HTTP+JSON" },
    ]));
  const {
    sessionService = new adk.InMemorySessionService(),
    memoryService,
    artifactService,
    taskStore = new InMemoryTaskStore(),
  } = options;
  const executor = new CallExecutor({
    runner: options.runner ?? { agent, appName: agent.name, sessionService, memoryService, artifactService },
    runConfig: { streamingMode: adk.StreamingMode.SSE },
  });
  const requestHandler = new DefaultRequestHandler(
    declareExtensions(card, options.delegation?.identity),
    taskStore,
    executor,
  );

  const binding = { requestHandler, userBuilder: currentUser };
  const routes = express
    .Router()
    .use(`/${AGENT_CARD_PATH}`, agentCardHandler({ agentCardProvider: requestHandler }))
    .use("/jsonrpc", jsonRpcHandler(binding))
    .use("/rest", restHandler(binding));
  // A proxy in front may strip the audience's path.
  return express()
    .use(middleware(guard), express.json({ limit: guard.maxBodyBytes }))
    .use(new URL(base).pathname, routes)
    .use(routes);
}

/** Ends each call with its invocation, which may outlast the HTTP reply. */
class CallExecutor extends adk.A2AAgentExecutor {
  override async execute(context: RequestContext, events: ExecutionEventBus): Promise<void> {
    const call = currentCall();
    try {
      await super.execute(context, events);
    } finally {
      call.end();
    }
  }
}

function currentUser(): Promise<User> {
  const { subject, actor } = currentCall();
  return Promise.resolve({ isAuthenticated: true, userName: JSON.stringify([subject, actor]) });
}

export interface RemoteAgentConfig extends Omit<
  adk.RemoteA2AAgentConfig,
  "agentCard" | "client" | "clientFactory" | "resolveAgentCardOptions"
> {
  /** The bridge that the agent is behind. */
  bridge: string;
  /** Its name on that bridge. The default is `name`. */
  agent?: string;
}

/** Returns an agent behind the gateway, called with the current call's chain or with a token source's own. */
export function remoteAgent(
  via: Delegation | TokenSource,
  { bridge, agent, ...config }: RemoteAgentConfig,
): adk.RemoteA2AAgent {
  const transport = { fetchImpl: via.fetch };
  return new adk.RemoteA2AAgent({
    ...config,
    // Without the last slash, the card's resolver would drop the agent's name.
    agentCard: `${via.gateway}/a2a/${encodeURIComponent(bridge)}/agents/${encodeURIComponent(agent ?? config.name)}/`,
    // ADK would refuse plain HTTP even behind a mesh. `via` calls only the gateway, whose URL it has checked.
    resolveAgentCardOptions: { allowInsecureRpc: true },
    clientFactory: new ClientFactory({
      // eslint-disable-next-line @typescript-eslint/no-unsafe-class-instance-assignment -- The SDK types its options as a class.
      transports: [new JsonRpcTransportFactory(transport), new RestTransportFactory(transport)],
    }),
  });
}

/** The tools of an MCP server behind the gateway, listed and called with the current call's chain or a token source's own. */
export class GatewayToolset extends adk.McpToolset {
  constructor(
    via: Delegation | TokenSource,
    server: string,
    toolFilter?: adk.ToolPredicate | string[],
    prefix?: string,
  ) {
    const url = `${via.gateway}/mcp/${encodeURIComponent(server)}`;
    const transportOptions = { fetch: endingSessions(via.fetch) };
    super({ type: "StreamableHTTPConnectionParams", url, transportOptions }, toolFilter, prefix);
  }

  /** ADK asks without a context when it builds the public card. The list depends on who calls, so the card gets none. */
  override async getTools(context?: adk.ReadonlyContext): Promise<adk.BaseTool[]> {
    return context ? super.getTools(context) : [];
  }

  /**
   * Does nothing, since each listing and call closes its own connection. ADK's runner calls
   * this after every invocation, and the inherited one would cut off those of all the others.
   */
  override close(): Promise<void> {
    return Promise.resolve();
  }
}

/**
 * ADK opens an MCP session for each listing and call, and never ends one, so the server would keep them all.
 * This ends a session when its transport closes, which aborts the signal of the request that opened it.
 */
function endingSessions(send: typeof fetch): typeof fetch {
  return async (url, init) => {
    const response = await send(url, init);
    const session = response.headers.get("Mcp-Session-Id");
    if (session && !new Headers(init?.headers).has("Mcp-Session-Id")) {
      init?.signal?.addEventListener("abort", () => {
        // The work is done, so a failure here has no one to go to.
        send(url, { method: "DELETE", headers: { "Mcp-Session-Id": session } })
          .then((ended) => ended.body?.cancel())
          .catch(() => undefined);
      });
    }
    return response;
  };
}

/** What a tool call does, in the terms of policies. The skill defaults to the tool's name. */
export interface Facts {
  skill?: string;
  action?: string;
  resource?: string;
}

/** For each tool, the facts of a call to it, or "exempt" if it may run without asking. */
export type ToolFacts = Record<string, ((args: Record<string, unknown>) => Facts) | "exempt">;

/**
 * Returns a `beforeToolCallback` that asks the gateway before each tool runs, listed
 * or not. Unless it is allowed, the tool does not run and the model is told why.
 */
export function authorizeTools(tools: ToolFacts = {}): adk.SingleBeforeToolCallback {
  const rules = new Map(Object.entries(tools));
  return async ({ tool, args }) => {
    const rule = rules.get(tool.name);
    try {
      if (rule !== "exempt") {
        const facts = rule?.(args);
        await authorize(facts?.skill ?? tool.name, facts?.action, facts?.resource);
      }
      return undefined;
    } catch (error) {
      return { error: error instanceof Error ? error.message : String(error) };
    }
  };
}
