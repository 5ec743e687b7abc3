"""One verified call, and the ways for skill code to find it."""

from collections.abc import AsyncIterator
from contextlib import AsyncExitStack, asynccontextmanager
from contextvars import ContextVar
from dataclasses import dataclass, field

from ._caller import Caller, hooks_for
from ._errors import DeniedError, GatewayError, WaybillError
from ._gateway import Gateway
from ._tokens import TokenSource
from ._wire.waybill.v1.receipt_pb import Receipt

_current: ContextVar[Call] = ContextVar("waybill.call")


@dataclass(frozen=True)
class Principal:
    """A person or an agent. `display` is for showing, and identifies no one."""

    issuer: str
    subject: str
    display: str = field(default="", compare=False)


@dataclass(frozen=True, repr=False)
class Evidence:
    """The credentials that came with a call, which `authorize` presents."""

    session_token: str
    proof: str


class Call(Caller):
    """A request that the gateway allowed and logged. Only a guard makes one."""

    receipt: Receipt
    chain: tuple[Principal, ...]
    """Everyone from the subject to the actor, in order."""
    session_id: str
    """Opaque, and the same for as long as the subject, the actor and the callee are."""
    body: bytes
    """The request's body without its subject token. Hand this on in place of the original."""
    cleanup: AsyncExitStack
    """Callbacks that run as `running` ends, before the call's tokens are dropped."""

    def __init__(
        self,
        gateway: Gateway,
        receipt: Receipt,
        evidence: Evidence,
        *,
        session_id: str,
        body: bytes,
        tokens: TokenSource | None,
    ) -> None:
        self.receipt = receipt
        self.chain = tuple(Principal(link.issuer, link.subject, link.display) for link in receipt.chain)
        self.session_id = session_id
        self.body = body
        self.cleanup = AsyncExitStack()
        self._gateway = gateway
        self._evidence = evidence
        self._tokens = tokens
        self._ended = False

    def __repr__(self) -> str:
        return f"<waybill.Call {self.receipt.id}>"

    @property
    def subject(self) -> Principal:
        """Who began the chain."""
        return self.chain[0]

    @property
    def actor(self) -> Principal:
        """Who made this call. In a chain of one, the subject."""
        return self.chain[-1]

    async def authorize(self, skill: str, action: str = "", resource: str = "") -> str:
        """Returns the id of a receipt that allows this caller these facts.

        Raises DeniedError for a denial, and GatewayError if there is no decision.
        """
        if not skill:
            raise ValueError("authorize needs a skill")
        self._check_running()
        receipt = self.receipt
        named = (receipt.basis, receipt.skill, receipt.action, receipt.resource)
        if named == ("full", skill, action, resource) and self._gateway.clock() < expiry_of(receipt):
            return receipt.id
        answer = await self._gateway.post(
            "/waybill.v1.DecisionService/Authorize",
            headers={"Authorization": f"Bearer {self._evidence.session_token}"},
            json={"receipt": self._evidence.proof, "skill": skill, "action": action, "resource": resource},
        )
        match answer:
            case {"outcome": "allow", "receiptId": str(receipt_id)}:
                return receipt_id
            case {"reason": str(reason), "receiptId": str(receipt_id)}:
                raise DeniedError(reason, answer.get("detail", ""), receipt_id, answer.get("requestId", ""))
        raise GatewayError("the gateway's answer holds no decision")

    async def token(self) -> str:
        """Returns a gateway token that carries this call's chain on, with this agent as its actor."""
        self._check_running()
        if self._tokens is None:
            raise WaybillError(
                "the chain ends here: only a message brings a subject token, and only "
                "if the guard has an identity and the agent's card declares it"
            )
        return await self._tokens.token()

    def _forget(self, token: str) -> None:
        if self._tokens:
            self._tokens._forget(token)

    @asynccontextmanager
    async def running(self) -> AsyncIterator[None]:
        """Makes this the `current` call for one invocation, and drops its tokens afterwards."""
        with _current.set(self):
            try:
                async with self.cleanup:
                    yield
            finally:
                self._ended, self._tokens = True, None

    def _check_running(self) -> None:
        if self._ended:
            raise WaybillError("the invocation that this call began has ended")


def current() -> Call:
    """Returns the call whose invocation is running. A task that outlives its invocation gets an error."""
    call = _current.get(None)
    if call is None:
        raise WaybillError("no call is running; wrap the executor in waybill.a2a.GuardedExecutor")
    call._check_running()
    return call


async def authorize(skill: str, action: str = "", resource: str = "") -> str:
    """`Call.authorize` for the current call."""
    return await current().authorize(skill, action, resource)


hooks = hooks_for(current)
"""`Call.hooks` for the current call of each request, so that all invocations can share one client."""


def expiry_of(receipt: Receipt) -> float:
    return receipt.expire_time.to_seconds() if receipt.expire_time else 0
