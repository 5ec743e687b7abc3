"""The gateway's public keys, fetched when they are needed."""

import asyncio
import logging
import math
from dataclasses import dataclass
from functools import partial

import jwt

from ._errors import GatewayError
from ._gateway import Gateway
from ._loops import PerLoop
from ._proof import LogKey

_MAX_AGE_SECONDS = 300
_RETRY_SECONDS = 5
_TIMEOUT_SECONDS = 5

_logger = logging.getLogger("waybill")


@dataclass(frozen=True)
class Keys:
    tokens: dict[str | None, jwt.PyJWK]
    log: LogKey
    fetched_at: float


class KeyCache:
    def __init__(self, gateway: Gateway, log_key: str | None) -> None:
        self._gateway = gateway
        self._log = None if log_key is None else LogKey(log_key)
        self._lock = PerLoop(asyncio.Lock)
        self._keys: Keys | None = None
        self._tried_at = -math.inf

    async def get(self, key_id: str | None) -> Keys | None:
        """Returns the newest keys that could be had, which may still lack key_id."""
        keys, clock, lock = self._keys, self._gateway.clock, self._lock.get()
        # Only one request waits for old keys to be renewed.
        if keys and key_id in keys.tokens and (clock() - keys.fetched_at < _MAX_AGE_SECONDS or lock.locked()):
            return keys
        async with lock:
            if abs(clock() - self._tried_at) >= _RETRY_SECONDS:
                try:
                    self._keys = await self._fetch()
                except (GatewayError, ValueError, jwt.PyJWTError) as error:
                    _logger.warning("cannot fetch the gateway's keys: %s", error)
                self._tried_at = clock()
        return self._keys

    async def _fetch(self) -> Keys:
        get = partial(self._gateway.send, "GET", timeout=_TIMEOUT_SECONDS)
        match (await get("/.well-known/jwks.json")).json():
            case {"keys": list(listed)}:
                tokens = {key.key_id: key for key in jwt.PyJWKSet(listed).keys}
            case _:
                raise ValueError("jwks.json is not a JWK Set")
        # The log's key never rotates, so another could only be a forger's.
        if self._log is None:
            self._log = LogKey((await get("/.well-known/waybill-log-key")).text)
        return Keys(tokens, self._log, self._gateway.clock())
