"""The guard as ASGI middleware."""

import json
from collections.abc import AsyncIterator, Awaitable, Callable, MutableMapping
from dataclasses import dataclass
from typing import Any
from urllib.parse import quote

from ._call import Call
from ._errors import GuardError, WaybillError
from ._guard import Guard

type Scope = MutableMapping[str, Any]
type Message = MutableMapping[str, Any]
type Receive = Callable[[], Awaitable[Message]]
type Send = Callable[[Message], Awaitable[None]]
type App = Callable[[Scope, Receive, Send], Awaitable[None]]

# Servers log headers, so the app sees no credential. The body's framing is stated anew.
_WITHHELD = (b"authorization", b"waybill-receipt", b"content-length", b"transfer-encoding")


class GuardMiddleware:
    """Puts a guard in front of an ASGI app, which then sees no token in any header or body.

    The call travels with its request, as `scope["auth"]`. It is not put in a ContextVar here,
    because a server may run a handler in a task that an earlier caller's request made.
    """

    def __init__(self, app: App, guard: Guard) -> None:
        self._app = app
        self._guard = guard

    async def __call__(self, scope: Scope, receive: Receive, send: Send) -> None:
        if scope["type"] == "http":
            await self._serve(scope, receive, send)
        elif scope["type"] == "lifespan":
            await self._app(scope, receive, send)
        else:
            await send({"type": "websocket.close"})

    async def _serve(self, scope: Scope, receive: Receive, send: Send) -> None:
        path = scope.get("raw_path") or quote(scope["path"], safe="/:").encode()
        target = (path + b"?" + scope["query_string"]).decode("latin-1")
        headers = [(name.decode("latin-1"), value.decode("latin-1")) for name, value in scope["headers"]]
        kept = [(name, value) for name, value in scope["headers"] if name.lower() not in _WITHHELD]
        if self._guard.is_public(scope["method"], target, headers):
            await self._app({**scope, "headers": kept}, receive, send)
            return
        try:
            call = await self._guard.check(scope["method"], target, headers, _chunks(receive))
        except GuardError as error:
            await _refuse(send, error)
            return

        kept.append((b"content-length", b"%d" % len(call.body)))
        unread: list[Message] = [{"type": "http.request", "body": call.body}]

        async def receive_checked() -> Message:
            return unread.pop() if unread else await receive()

        verified = {**scope, "headers": kept, "auth": call, "user": _User(call.session_id)}
        await self._app(verified, receive_checked, send)


def call_of(request: Any) -> Call:
    """Returns the call of a Starlette request, such as an MCP tool's `ctx.request_context.request`."""
    return verified(getattr(request, "scope", {}).get("auth"))


def verified(found: object) -> Call:
    if not isinstance(found, Call):
        raise WaybillError("this request did not pass through waybill.GuardMiddleware")
    return found


@dataclass(frozen=True)
class _User:
    """A Starlette user. a2a-sdk keeps tasks apart by its name, and ADK sessions and memory."""

    identity: str
    is_authenticated = True

    @property
    def display_name(self) -> str:
        return self.identity


async def _chunks(receive: Receive) -> AsyncIterator[bytes]:
    while (message := await receive())["type"] == "http.request":
        yield message.get("body", b"")
        if not message.get("more_body"):
            return
    raise GuardError(403, "body_mismatch", "the body did not arrive whole")


async def _refuse(send: Send, error: GuardError) -> None:
    body = json.dumps({"error": error.code, "error_description": error.description}).encode()
    headers = [(b"content-type", b"application/json"), (b"content-length", b"%d" % len(body))]
    if error.status == 401:
        headers.append((b"www-authenticate", b"Bearer"))
    await send({"type": "http.response.start", "status": error.status, "headers": headers})
    await send({"type": "http.response.body", "body": body})
