"""Asking for approval ahead of a call."""

from collections.abc import Awaitable, Callable
from dataclasses import dataclass, fields
from typing import Any, Literal

from ._errors import GatewayError, NotApprovedError

# How long the gateway holds each question before it is asked again.
_WAIT_SECONDS = 20
_TIMEOUT_SECONDS = 35


@dataclass(frozen=True, kw_only=True)
class Access:
    """A call that is yet to be made, and the `reason` for it that the approver reads.

    An agent has a `bridge`, and anything else a `server`. `arguments`, `message` and `metadata`
    are as policies see them. `skill`, `action` and `resource` are only for a guarded agent:
    what its guard will ask.
    """

    reason: str
    access_type: Literal["agent", "tool", "prompt", "resource"]
    name: str
    bridge: str = ""
    server: str = ""
    arguments: dict[str, Any] | None = None
    message: dict[str, Any] | None = None
    metadata: dict[str, Any] | None = None
    skill: str = ""
    action: str = ""
    resource: str = ""


async def request_access(post: Callable[..., Awaitable[dict[str, Any]]], access: Access) -> None:
    request: dict[str, Any] = {field.name: getattr(access, field.name) for field in fields(access)}
    request["target"] = {key: request.pop(key) for key in ("access_type", "bridge", "server", "name")}
    request["wait_seconds"] = _WAIT_SECONDS
    while True:
        match await post("/waybill.v1.GrantService/RequestAccess", json=request, timeout=_TIMEOUT_SECONDS):
            case {"state": "approved"}:
                return
            case {"state": "open", "requestId": str(request_id)}:
                request["request_id"] = request_id
            case {"state": str(state), "requestId": str(request_id), "detail": str(detail)}:
                raise NotApprovedError(state, request_id, detail)
            case _:
                raise GatewayError("the gateway's answer holds no state")
