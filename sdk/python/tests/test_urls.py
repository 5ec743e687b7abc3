import asyncio
import json

import pytest

import waybill
from rig import ROOT

URLS = json.loads((ROOT / "sdk/testdata/gateway-urls.json").read_text(encoding="utf-8"))
USERS = [
    lambda gateway: waybill.Guard(gateway, "http://agent.example.com"),
    lambda gateway: waybill.TokenSource(gateway, agent_jwt=lambda: "jwt"),
]


@pytest.mark.parametrize("use", USERS)
def test_plain_http_is_for_loopback_or_behind_tls(use):
    for url in URLS["private"]:
        use(url)
    for url in URLS["exposed"]:
        with pytest.raises(ValueError, match="must be https or a loopback address"):
            use(url)
        use(waybill.Gateway(url, behind_tls=True))


async def test_a_jwt_for_loopback_goes_through_no_proxy(monkeypatch):
    lines = []

    async def note(reader, writer):
        lines.append(await reader.readline())
        writer.close()

    async with await asyncio.start_server(note, "127.0.0.1", 0) as server:
        url = f"http://127.0.0.1:{server.sockets[0].getsockname()[1]}"
        monkeypatch.setenv("http_proxy", url)
        monkeypatch.setenv("no_proxy", "")
        with pytest.raises(waybill.GatewayError):
            await waybill.TokenSource(url, agent_jwt=lambda: "jwt").token()
    # A proxy would have been sent the whole URL.
    assert lines == [b"POST /token HTTP/1.1\r\n"]
