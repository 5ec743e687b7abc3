"""The agent's side of Waybill: check a call's receipt, and carry its chain on.

`waybill.a2a` and `waybill.adk` adapt this to a2a-sdk and Google ADK, and need the extras
of those names. `waybill.admin` connects the generated admin clients in `waybill.v1`.
"""

from ._access import Access
from ._asgi import GuardMiddleware, call_of
from ._call import Call, Principal, authorize, current, hooks
from ._errors import DeniedError, GatewayError, GuardError, NotApprovedError, WaybillError
from ._gateway import Gateway
from ._guard import Guard
from ._tokens import Identity, JwtSource, TokenSource

__all__ = [
    "Access",
    "Call",
    "DeniedError",
    "Gateway",
    "GatewayError",
    "Guard",
    "GuardError",
    "GuardMiddleware",
    "Identity",
    "JwtSource",
    "NotApprovedError",
    "Principal",
    "TokenSource",
    "WaybillError",
    "authorize",
    "call_of",
    "current",
    "hooks",
]
