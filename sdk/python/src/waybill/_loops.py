"""State that belongs to one event loop."""

import asyncio
from collections.abc import Callable


class PerLoop[T]:
    """Gives each event loop its own lock or connection pool, since neither works in another.

    ADK's `Runner.run` and each `asyncio.run` begin a new loop.
    """

    def __init__(self, make: Callable[[], T]) -> None:
        self._make = make
        self._made: dict[asyncio.AbstractEventLoop, T] = {}

    def get(self) -> T:
        loop, made = asyncio.get_running_loop(), self._made
        if loop not in made:
            still_open = {other: value for other, value in made.items() if not other.is_closed()}
            made = self._made = still_open | {loop: self._make()}
        return made[loop]
