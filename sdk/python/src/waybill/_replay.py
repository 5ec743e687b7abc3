"""The receipts that a guard has let in."""

import heapq
import threading
from collections.abc import Callable

from ._errors import GuardError


class ReplayMemory:
    """Holds each id until its receipt expires, and when full refuses new ones."""

    def __init__(self, limit: int, clock: Callable[[], float]) -> None:
        self._limit = limit
        self._clock = clock
        self._lock = threading.Lock()
        self._ids: set[str] = set()
        self._by_expiry: list[tuple[float, str]] = []
        # The latest expiry dropped. Receipts up to it stay refused even if the clock is set back.
        self._forgotten = 0.0

    def use(self, receipt_id: str, expiry: float) -> None:
        with self._lock:
            now = self._clock()
            if max(now, self._forgotten) >= expiry:
                raise GuardError(403, "receipt_expired", "the receipt has expired")
            while self._by_expiry and self._by_expiry[0][0] <= now:
                self._forgotten, expired_id = heapq.heappop(self._by_expiry)
                self._ids.remove(expired_id)
            if receipt_id in self._ids:
                raise GuardError(403, "replayed", "the receipt has been used")
            if len(self._ids) >= self._limit:
                raise GuardError(429, "replay_memory_full", "too many unexpired receipts to remember another")
            self._ids.add(receipt_id)
            heapq.heappush(self._by_expiry, (expiry, receipt_id))
