"""HTTP to the gateway."""

import ipaddress
import time
from collections.abc import Callable
from typing import Any

import httpx

from ._errors import GatewayError
from ._loops import PerLoop

# Longer than a replica waits for its controller, so that its own answer arrives.
TIMEOUT_SECONDS = 30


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
        self._base = private_url("the gateway's URL", self.url, behind_tls)
        self._http = PerLoop(lambda: http or new_client(httpx, self.url, timeout=TIMEOUT_SECONDS))

    async def send(self, method: str, path: str, **options: Any) -> httpx.Response:
        """Returns the gateway's answer if its status is 200. Redirects are never followed."""
        url = self.url + path
        try:
            response = await self._http.get().request(method, url, follow_redirects=False, **options)
        except httpx.HTTPError as error:
            raise GatewayError(f"cannot reach {url}: {error!r}") from None
        if response.status_code != httpx.codes.OK:
            answer = _object(response)
            # OAuth and Connect each have their own name for the text.
            text = answer.get("error_description") or answer.get("message") or response.reason_phrase
            raise GatewayError(f"{url} answered {response.status_code}: {text}", response.status_code)
        return response

    async def post(self, path: str, **options: Any) -> dict[str, Any]:
        """Returns the JSON object that the gateway answers with, or an empty one for anything else."""
        return _object(await self.send("POST", path, **options))

    def serves(self, url: httpx.URL) -> bool:
        """Reports whether url lies under the gateway's, and so may be sent a gateway token."""
        base = self._base
        return (
            (url.scheme, url.host, url.port) == (base.scheme, base.host, base.port)
            and url.raw_path.startswith(base.raw_path.rstrip(b"/") + b"/")
            and ".." not in url.path.split("/")
        )


def new_client(library: Any, url: str, **options: Any) -> Any:
    """Returns an AsyncClient of httpx or httpx2 for calls to the gateway at url."""
    return library.AsyncClient(
        # A proxy from the environment would read plain HTTP, even that to loopback.
        trust_env=httpx.URL(url).scheme == "https",
        # With the default of 100, long calls would hold up everyone else's.
        limits=library.Limits(max_connections=None, max_keepalive_connections=20),
        **options,
    )


def as_gateway(gateway: str | Gateway) -> Gateway:
    return Gateway(gateway) if isinstance(gateway, str) else gateway


def parse_url(what: str, text: str) -> httpx.URL:
    url = httpx.URL(text)
    if url.scheme not in ("http", "https") or not url.host or url.userinfo:
        raise ValueError(f"{what} must be an http or https URL with no user name or password")
    return url


def private_url(what: str, text: str, behind_tls: bool) -> httpx.URL:
    """Parses a URL that will be sent tokens, which must not cross the network unencrypted."""
    url = parse_url(what, text)
    if url.scheme != "https" and not behind_tls and not _is_loopback(url.host):
        raise ValueError(
            f"{what} must be https or a loopback address;"
            " or give it with behind_tls=True if a mesh encrypts the connection"
        )
    return url


def _is_loopback(host: str) -> bool:
    try:
        return ipaddress.ip_address(host).is_loopback
    except ValueError:
        return host == "localhost"


def _object(response: httpx.Response) -> dict[str, Any]:
    try:
        answer = response.json()
    except ValueError:
        return {}
    return answer if isinstance(answer, dict) else {}
