"""The requests that every SDK's guard is tested against, and a gateway that holds their keys."""

import json
from datetime import datetime

import httpx

import waybill
from rig import ROOT

VECTORS = json.loads((ROOT / "sdk/testdata/vectors.json").read_text(encoding="utf-8"))
GOOD = VECTORS["cases"][0]["requests"][0]


class MockGateway(waybill.Gateway):
    """Answers from `answers` by path, notes what it is asked, and has a clock that `after` moves."""

    def __init__(self, url=VECTORS["gateway"]):
        self.after, self.requests = 0, []
        self.answers = {
            "/.well-known/jwks.json": httpx.Response(200, json=VECTORS["jwks"]),
            "/.well-known/waybill-log-key": httpx.Response(200, text=VECTORS["logKey"] + "\n"),
        }
        now = datetime.fromisoformat(VECTORS["now"]).timestamp()
        http = httpx.AsyncClient(transport=httpx.MockTransport(self._answer))
        super().__init__(url, http=http, clock=lambda: now + self.after)

    def _answer(self, request):
        self.requests.append(request)
        if request.url.path not in self.answers:
            raise httpx.ConnectError("refused")
        return self.answers[request.url.path]

    def asked(self, suffix):
        return [request for request in self.requests if request.url.path.endswith(suffix)]

    def guard(self, **options):
        return waybill.Guard(self, VECTORS["audience"], **options)


async def check(guard, request=GOOD, **changes):
    request = request | {"body": request.get("body", "").encode()} | changes
    return await guard.check(
        request["method"], request["target"], request["headers"].items(), request["body"]
    )
