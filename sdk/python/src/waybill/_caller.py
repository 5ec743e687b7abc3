"""Calls through the gateway, which a TokenSource and a Call both make."""

from abc import ABC, abstractmethod
from collections.abc import Awaitable, Callable
from typing import Any

import httpx

from ._access import Access, request_access
from ._errors import GatewayError
from ._gateway import Gateway

type Hooks = dict[str, list[Callable[[Any], Awaitable[None]]]]
"""The `event_hooks` of httpx, which a2a-sdk uses, or of httpx2, which mcp uses."""

# Keys in a request's extensions, which a redirect inherits. _FORGET holds a function that drops
# the token which was sent, and _STRAYED marks a request that has been to another URL.
_FORGET = "waybill.forget"
_STRAYED = "waybill.strayed"


class Caller(ABC):
    _gateway: Gateway

    @abstractmethod
    async def token(self) -> str: ...

    @abstractmethod
    def _forget(self, token: str) -> None:
        """Drops a token that the gateway has refused, so that the next request gets a new one."""

    @property
    def hooks(self) -> Hooks:
        """`event_hooks` for an httpx client, which send the token to the gateway and nowhere else."""
        return hooks_for(lambda: self)

    async def request_access(self, access: Access) -> None:
        """Asks for whatever approvals a call needs, and returns once it may be made.

        That is at once if no review holds it. A refusal by an approver, or no answer in time,
        raises `NotApprovedError`.
        """
        await request_access(self._post, access)

    async def _post(self, path: str, **options: Any) -> dict[str, Any]:
        token = await self.token()
        try:
            return await self._gateway.post(path, headers={"Authorization": f"Bearer {token}"}, **options)
        except GatewayError as error:
            if error.status == httpx.codes.UNAUTHORIZED:
                self._forget(token)
            raise


def hooks_for(find: Callable[[], Caller]) -> Hooks:
    """Returns hooks that send the token of the caller which find gives at each request."""

    async def attach(request: Any) -> None:
        caller = find()
        if not caller._gateway.serves(httpx.URL(str(request.url))):
            request.extensions[_STRAYED] = True
        # A redirect back to the gateway gets no token, or another host could choose a call to make with it.
        if _STRAYED not in request.extensions:
            token = await caller.token()
            request.headers["Authorization"] = f"Bearer {token}"
            request.extensions[_FORGET] = lambda: caller._forget(token)
        elif request.extensions.pop(_FORGET, None):
            # A redirect within one host inherits the header.
            request.headers.pop("Authorization", None)

    async def notice_refusal(response: Any) -> None:
        forget = response.request.extensions.get(_FORGET)
        if forget and response.status_code == httpx.codes.UNAUTHORIZED:
            forget()

    return {"request": [attach], "response": [notice_refusal]}
