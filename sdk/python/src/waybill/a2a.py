"""Waybill for servers on a2a-sdk."""

from a2a.server.agent_execution import AgentExecutor, RequestContext
from a2a.server.events import EventQueue
from a2a.types import AgentCard

from ._asgi import verified
from ._call import Call
from ._guard import Guard

__all__ = ["DELEGATION_EXTENSION", "GUARD_EXTENSION", "GuardedExecutor", "call_of", "declare"]

DELEGATION_EXTENSION = "https://api.p0.app/agentic/a2a/extensions/subject-delegation/v1"
GUARD_EXTENSION = "https://github.com/waybill-gateway/waybill/a2a/extensions/guard/v1"


def declare(card: AgentCard, guard: Guard) -> AgentCard:
    """Returns a copy of card that declares the guard and, if that has an identity, delegation to it."""
    declared = AgentCard()
    declared.CopyFrom(card)
    extensions = declared.capabilities.extensions
    del extensions[:]
    ours = (GUARD_EXTENSION, DELEGATION_EXTENSION)
    extensions.extend(other for other in card.capabilities.extensions if other.uri not in ours)
    extensions.add(uri=GUARD_EXTENSION)
    if identity := guard.identity:
        actor = {"iss": identity.issuer, "sub": identity.subject}
        extensions.add(uri=DELEGATION_EXTENSION).params.update({"actor_identity": actor})
    return declared


def call_of(context: RequestContext) -> Call:
    """Returns the call that an executor was handed."""
    return verified(context.call_context.state.get("auth"))


class GuardedExecutor(AgentExecutor):
    """Runs an executor with each request's own call as `waybill.current()`, and never without one."""

    def __init__(self, executor: AgentExecutor) -> None:
        self._executor = executor

    async def execute(self, context: RequestContext, event_queue: EventQueue) -> None:
        async with call_of(context).running():
            await self._executor.execute(context, event_queue)

    async def cancel(self, context: RequestContext, event_queue: EventQueue) -> None:
        async with call_of(context).running():
            await self._executor.cancel(context, event_queue)
