"""HTTP to the gateway."""

import asyncio
import ipaddress
import time
from collections.abc import Awaitable, Callable
from typing import Any, Protocol

import httpx

from ._errors import GatewayError

# Longer than a replica waits for its controller, so that its own answer arrives.
_TIMEOUT_SECONDS = 30
# A redirect inherits these marks from the request before it.
_ATTACHED = "waybill.attached"
_STRAYED = "waybill.strayed"


class Request(Protocol):
    """An outbound request of httpx, which a2a-sdk uses, or of httpx2, which mcp uses."""

    url: Any
    headers: Any
    extensions: Any


class Gateway:
    """A gateway's URL and how to reach it. Wherever one is asked for, the URL alone will do.

    `http` replaces the default client, for a private CA or a proxy. `behind_tls` says that a mesh
    encrypts the connection, so that the URL may be plain HTTP beyond loopback.
    """

    def __init__(
        self,
        url: str,
        *,
        behind_tls: bool = False,
        http: httpx.AsyncClient | None = None,
        clock: Callable[[], float] = time.time,
    ) -> None:
        self.url = url.rstrip("/")
        self.clock = clock
        self._base = parse_url("the gateway's URL", self.url)
        if self._base.scheme != "https" and not behind_tls and not _is_loopback(self._base.host):
            raise ValueError(
                "the gateway's URL must be https or a loopback address;"
                " or give Gateway(url, behind_tls=True) if a mesh encrypts the connection"
            )
        self._http = http
        self._pool: tuple[asyncio.AbstractEventLoop, httpx.AsyncClient] | None = None

    async def attach(self, request: Request, token: Callable[[], Awaitable[str]]) -> None:
        """Makes token the bearer of a request to this gateway, and of no other.

        A redirect from elsewhere gets none, or another host could choose a call to make with it.
        """
        if not self._serves(httpx.URL(str(request.url))):
            request.extensions[_STRAYED] = True
        if _STRAYED not in request.extensions:
            request.headers["Authorization"] = f"Bearer {await token()}"
            request.extensions[_ATTACHED] = True
        elif request.extensions.pop(_ATTACHED, False):
            # A redirect within one host inherits the header.
            request.headers.pop("Authorization", None)

    async def send(self, method: str, path: str, **options: Any) -> httpx.Response:
        """Returns the gateway's answer if its status is 200. Redirects are never followed."""
        url = self.url + path
        try:
            response = await self._client().request(method, url, follow_redirects=False, **options)
        except httpx.HTTPError as error:
            raise GatewayError(f"cannot reach {url}: {error!r}") from None
        if response.status_code != httpx.codes.OK:
            answer = _object(response)
            # OAuth and Connect each have their own name for the text.
            text = answer.get("error_description") or answer.get("message") or response.reason_phrase
            raise GatewayError(f"{url} answered {response.status_code}: {text}")
        return response

    async def post(self, path: str, **options: Any) -> dict[str, Any]:
        """Returns the JSON object that the gateway answers with, or an empty one for anything else."""
        return _object(await self.send("POST", path, **options))

    def _serves(self, url: httpx.URL) -> bool:
        base = self._base
        return (
            (url.scheme, url.host, url.port) == (base.scheme, base.host, base.port)
            and url.raw_path.startswith(base.raw_path.rstrip(b"/") + b"/")
            and ".." not in url.path.split("/")
        )

    def _client(self) -> httpx.AsyncClient:
        if self._http is not None:
            return self._http
        # Pooled connections work only in the event loop that opened them.
        loop, pool = asyncio.get_running_loop(), self._pool
        if pool is None or pool[0] is not loop:
            # A proxy from the environment would read plain HTTP, even that to loopback.
            client = httpx.AsyncClient(timeout=_TIMEOUT_SECONDS, trust_env=self._base.scheme == "https")
            pool = self._pool = loop, client
        return pool[1]


def as_gateway(gateway: str | Gateway) -> Gateway:
    return Gateway(gateway) if isinstance(gateway, str) else gateway


def parse_url(what: str, text: str) -> httpx.URL:
    url = httpx.URL(text)
    if url.scheme not in ("http", "https") or not url.host or url.userinfo:
        raise ValueError(f"{what} must be an http or https URL with no user name or password")
    return url


def _is_loopback(host: str) -> bool:
    try:
        address = ipaddress.ip_address(host)
    except ValueError:
        return host == "localhost"
    return (getattr(address, "ipv4_mapped", None) or address).is_loopback


def _object(response: httpx.Response) -> dict[str, Any]:
    try:
        answer = response.json()
    except ValueError:
        return {}
    return answer if isinstance(answer, dict) else {}
