"""Prints the median time of one guard check, in microseconds.

It checks the good call in the shared vectors over and over, with both signatures verified each
time. Fetching the keys is left out.
"""

import asyncio
import contextlib
import json
import statistics
import time
from datetime import datetime
from pathlib import Path

import httpx

import waybill

CHECKS = 2000
VECTORS = json.loads((Path(__file__).parent.parent / "testdata/vectors.json").read_text(encoding="utf-8"))


async def measure() -> float:
    now = datetime.fromisoformat(VECTORS["now"]).timestamp()
    keys = httpx.MockTransport(lambda _: httpx.Response(200, json=VECTORS["jwks"]))
    gateway = waybill.Gateway(VECTORS["gateway"], http=httpx.AsyncClient(transport=keys), clock=lambda: now)
    good = VECTORS["cases"][0]["requests"][0]
    request = good["method"], good["target"], good["headers"].items(), good["body"].encode()
    timings = []
    for _ in range(CHECKS):
        # A receipt passes a guard once. A request with no receipt makes the new one fetch its keys.
        guard = waybill.Guard(gateway, VECTORS["audience"], log_key=VECTORS["logKey"])
        with contextlib.suppress(waybill.GuardError):
            await guard.check("GET", "/", [("Authorization", good["headers"]["Authorization"])], b"")
        start = time.perf_counter()
        await guard.check(*request)
        timings.append(time.perf_counter() - start)
    return statistics.median(timings)


if __name__ == "__main__":
    print(f"{asyncio.run(measure()) * 1e6:.0f} us per check")
