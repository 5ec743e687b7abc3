"""Gateway tokens, from the token endpoint."""

import asyncio
import codecs
import inspect
from collections.abc import Awaitable, Callable
from dataclasses import dataclass
from pathlib import Path
from typing import Any

from ._caller import Caller
from ._errors import GatewayError, WaybillError
from ._gateway import TIMEOUT_SECONDS, Gateway, as_gateway
from ._loops import PerLoop

type JwtSource = Path | Callable[[], str | Awaitable[str]]
"""A file or a function that gives a JWT. It is asked again for every exchange, so the JWT may rotate."""

_RENEW_EARLY_SECONDS = 30


@dataclass(frozen=True)
class Identity:
    """Who an agent is when it carries a chain on: the `iss` and `sub` of its own JWT, and that JWT."""

    issuer: str
    subject: str
    jwt: JwtSource

    def __post_init__(self) -> None:
        _check_source(self.jwt)


class TokenSource(Caller):
    """Gets a gateway token on first use, and again shortly before it expires.

    `agent_jwt` alone begins a chain as that agent. `subject_jwt` begins one as the person
    it names, with the agent as the actor if both are given.
    """

    def __init__(
        self,
        gateway: str | Gateway,
        *,
        agent_jwt: JwtSource | None = None,
        subject_jwt: JwtSource | None = None,
    ) -> None:
        sources = [source for source in (agent_jwt, subject_jwt) if source is not None]
        if not sources:
            raise ValueError("give agent_jwt, subject_jwt or both")
        for source in sources:
            _check_source(source)
        self._gateway = as_gateway(gateway)
        self._agent_jwt = agent_jwt
        self._subject_jwt = subject_jwt
        self._lock = PerLoop(asyncio.Lock)
        self._token = ""
        self._renew_at = 0.0

    async def token(self) -> str:
        """Returns a gateway token. Callers that overlap share one exchange."""
        async with self._lock.get():
            now = self._gateway.clock()
            if now >= self._renew_at:
                match await self._exchange():
                    case {"access_token": str(token), "expires_in": int(life)}:
                        self._token = token
                        self._renew_at = now + life - min(_RENEW_EARLY_SECONDS, life / 2)
                    case _:
                        raise GatewayError("the token endpoint's answer holds no token")
            return self._token

    def _forget(self, token: str) -> None:
        if token == self._token:
            self._renew_at = 0.0

    async def _exchange(self) -> dict[str, Any]:
        try:
            async with asyncio.timeout(TIMEOUT_SECONDS):
                return await self._gateway.post("/token", data=await self._form())
        except TimeoutError as error:
            raise GatewayError("no token came in time: the gateway or a JWT's function is stalled") from error

    async def _form(self) -> dict[str, str]:
        form = {"grant_type": "client_credentials"}
        if self._subject_jwt is not None:
            form["grant_type"] = "urn:ietf:params:oauth:grant-type:token-exchange"
            form["subject_token_type"] = "urn:ietf:params:oauth:token-type:jwt"
            form["subject_token"] = await _read(self._subject_jwt)
        if self._agent_jwt is not None:
            form["client_assertion_type"] = "urn:ietf:params:oauth:client-assertion-type:jwt-bearer"
            form["client_assertion"] = await _read(self._agent_jwt)
        return form


def _check_source(source: object) -> None:
    # A str could be a path or the JWT itself, and a wrong guess would put the JWT in an error.
    if not isinstance(source, Path) and not callable(source):
        raise TypeError("a JWT must come from a pathlib.Path or a function")


async def _read(source: JwtSource) -> str:
    if isinstance(source, Path):
        jwt = await asyncio.to_thread(_read_file, source)
    else:
        given = source()
        jwt = await given if inspect.isawaitable(given) else given
    # The endpoint takes an empty parameter as absent, which would drop the actor from the chain.
    if not jwt.strip():
        raise WaybillError("a JWT's function gave nothing")
    return jwt.strip()


def _read_file(path: Path) -> str:
    """Reads UTF-8, or the encoding that a byte-order mark names."""
    try:
        data = path.read_bytes()
    except OSError as error:
        raise WaybillError(f"cannot read a JWT: {error}") from error
    wide = data.startswith((codecs.BOM_UTF16_LE, codecs.BOM_UTF16_BE))
    text = data.decode("utf-16" if wide else "utf-8-sig", errors="replace")
    if not text.strip():
        raise WaybillError(f"{path} is empty")
    return text
