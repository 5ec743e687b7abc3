import asyncio
import subprocess
import sys

import pytest
from connectrpc.errors import ConnectError
from starlette.applications import Starlette
from starlette.responses import RedirectResponse
from starlette.routing import Route

from rig import ROOT, serve
from test_urls import URLS
from waybill.admin import connect
from waybill.v1.receipt_service_connect import ReceiptServiceClient
from waybill.v1.receipt_service_pb import ListReceiptsRequest


async def test_the_example_adds_a_bridge_and_lists_receipts_through_no_proxy(rig, proxy):
    await rig.person("dana").token()
    [newest, *_] = rig.receipts()
    command = [sys.executable, ROOT / "sdk/python/examples/admin.py", rig.controller, rig.token_file]
    output = await asyncio.to_thread(subprocess.check_output, command, text=True)
    assert output.startswith("bridge example created\n")
    assert f"{newest['id']} allow allowed\n" in output
    assert not proxy


async def test_a_client_follows_no_redirect(proxy):
    bearers = []

    def redirect(request):
        bearers.append(request.headers.get("Authorization"))
        return RedirectResponse("/elsewhere")

    async with serve(lambda _: Starlette(routes=[Route("/{path:path}", redirect, methods=["POST"])])) as url:
        with pytest.raises(ConnectError):
            await connect(ReceiptServiceClient, url, "admin\n").list_receipts(ListReceiptsRequest())
    assert (bearers, proxy) == (["Bearer admin"], [])


def test_plain_http_is_for_loopback_or_behind_tls():
    url = URLS["exposed"][0]
    with pytest.raises(ValueError, match="must be https or a loopback address"):
        connect(ReceiptServiceClient, url, "admin")
    connect(ReceiptServiceClient, url, "admin", behind_tls=True)
