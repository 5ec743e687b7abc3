"""Serves an ADK agent over A2A, behind the guard."""

from collections.abc import AsyncIterator, Callable, Iterable
from contextlib import AbstractAsyncContextManager, asynccontextmanager, nullcontext

import httpx
from a2a.server.request_handlers import DefaultRequestHandler
from a2a.server.routes import create_agent_card_routes, create_jsonrpc_routes
from a2a.server.tasks import InMemoryTaskStore, PushNotificationConfigStore, TaskStore
from a2a.types import AgentCard
from google.adk.a2a.executor.a2a_agent_executor import A2aAgentExecutor
from google.adk.a2a.utils.agent_card_builder import AgentCardBuilder
from google.adk.agents.base_agent import BaseAgent
from google.adk.plugins.base_plugin import BasePlugin
from google.adk.runners import InMemoryRunner, Runner
from google.adk.workflow import Workflow
from starlette.applications import Starlette
from starlette.middleware import Middleware

from .._asgi import GuardMiddleware
from .._guard import CARD_PATH, Guard
from ..a2a import GuardedExecutor, declare


def to_a2a(
    agent: BaseAgent | Workflow,
    guard: Guard,
    *,
    plugins: Iterable[BasePlugin] = (),
    agent_card: AgentCard | None = None,
    runner: Runner | None = None,
    task_store: TaskStore | None = None,
    push_config_store: PushNotificationConfigStore | None = None,
    lifespan: Callable[[Starlette], AbstractAsyncContextManager[None]] | None = None,
) -> Starlette:
    """ADK's `to_a2a` with a guard: an app that speaks JSON-RPC, A2A 1.0 and 0.3, at the guard's audience.

    `plugins` are added to the runner. The other options are as in ADK.
    """
    if runner is None:
        runner = InMemoryRunner(node=agent, app_name=agent.name)
    for plugin in plugins:
        runner.plugin_manager.register_plugin(plugin)
    executor = GuardedExecutor(A2aAgentExecutor(runner=runner))
    path = httpx.URL(guard.audience).path.rstrip("/")

    @asynccontextmanager
    async def serve(app: Starlette) -> AsyncIterator[None]:
        card = declare(agent_card or await _build_card(agent, guard.audience), guard)
        handler = DefaultRequestHandler(
            agent_executor=executor,
            task_store=task_store or InMemoryTaskStore(),
            agent_card=card,
            push_config_store=push_config_store,
        )
        # A proxy in front may strip the audience's path.
        for base in {path, ""}:
            app.routes.extend(create_agent_card_routes(card, card_url=base + CARD_PATH))
            app.routes.extend(create_jsonrpc_routes(handler, base or "/", enable_v0_3_compat=True))
        async with lifespan(app) if lifespan else nullcontext():
            yield
            await handler.aclose()

    return Starlette(lifespan=serve, middleware=[Middleware(GuardMiddleware, guard)])


async def _build_card(agent: BaseAgent | Workflow, url: str) -> AgentCard:
    card = await AgentCardBuilder(agent=agent, rpc_url=url).build()
    # The gateway passes on only the versions that a card lists, and ADK for TypeScript speaks only 0.3.
    card.supported_interfaces.add(url=url.rstrip("/"), protocol_binding="JSONRPC", protocol_version="0.3")
    return card
