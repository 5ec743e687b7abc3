"""Connects the generated clients in `waybill.v1` to a controller. Needs the extra `admin`."""

from typing import Any

from connectrpc.client import ConnectClient, ConnectClientSync
from connectrpc.request import RequestContext
from pyqwest import Client, HTTPTransport, Proxy, SyncClient, SyncHTTPTransport

from ._gateway import private_url

__all__ = ["connect"]


def connect[Service: ConnectClient | ConnectClientSync](
    service: type[Service], controller: str, token: str, *, behind_tls: bool = False
) -> Service:
    """Returns a client, sync or async, that sends an admin token to the controller and nowhere else.

    `behind_tls` says that a mesh encrypts the connection, so that the URL may be plain HTTP beyond loopback.
    """
    url = private_url("the controller's URL", controller, behind_tls)
    options: dict[str, Any] = {"follow_redirects": False, "tls_include_system_certs": True}
    if url.scheme == "http":
        # A proxy from the environment would read the token. This rule takes its place, and matches nothing.
        options["proxy"] = Proxy(controller, scheme="https")
    sync = issubclass(service, ConnectClientSync)
    http: Any = SyncClient(SyncHTTPTransport(**options)) if sync else Client(HTTPTransport(**options))
    return service(controller.rstrip("/"), http_client=http, interceptors=[_Bearer(token)])


class _Bearer:
    """A metadata interceptor, for both kinds of client."""

    def __init__(self, token: str) -> None:
        self._header = f"Bearer {token.strip()}"

    def on_start_sync(self, context: RequestContext[Any, Any], /) -> None:
        context.request_headers["Authorization"] = self._header

    def on_end_sync(self, *_: Any) -> None: ...

    async def on_start(self, context: RequestContext[Any, Any], /) -> None:
        self.on_start_sync(context)

    async def on_end(self, *_: Any) -> None: ...
