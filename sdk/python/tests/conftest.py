import asyncio
import os

# No telemetry, and no look-ups at Google's metadata server.
os.environ.update(OTEL_SDK_DISABLED="true", NO_GCE_CHECK="true", GOOGLE_API_USE_CLIENT_CERTIFICATE="false")

import pytest
from mcp.server.mcpserver import Context, MCPServer

import waybill
from rig import names, serve, start


@pytest.fixture(scope="session")
def rig(tmp_path_factory):
    with start(tmp_path_factory.mktemp("gateway")) as started:
        yield started


@pytest.fixture(scope="session")
async def tickets(rig):
    """A stock MCP server behind the guard, open to everyone. Its tools say for whom they ran."""
    server = MCPServer("tickets", log_level="ERROR")

    @server.tool()
    async def get_incident(id: int, ctx: Context) -> str:
        call = waybill.call_of(ctx.request_context.request)
        return f"read {id} for {names(call.chain)} under {call.receipt.id}"

    @server.tool()
    async def close_incident(id: int, ctx: Context) -> str:
        call = waybill.call_of(ctx.request_context.request)
        child = await call.authorize("close_incident", "close", f"incident/{id}")
        return f"closed {id} for {names(call.chain)} under {child}"

    def build(url):
        return waybill.GuardMiddleware(server.streamable_http_app(), waybill.Guard(rig.url, url))

    async with serve(build, "/mcp") as url:
        published, target = rig.publish_tools(url, "tickets")
        rig.allow(target)
        yield published


@pytest.fixture
async def proxy(monkeypatch):
    """Sets `http_proxy`, and gives the first line of each request that went through it."""
    lines = []

    async def note(reader, writer):
        lines.append(await reader.readline())
        writer.close()

    async with await asyncio.start_server(note, "127.0.0.1", 0) as server:
        monkeypatch.setenv("http_proxy", f"http://127.0.0.1:{server.sockets[0].getsockname()[1]}")
        monkeypatch.setenv("no_proxy", "")
        monkeypatch.delenv("NO_PROXY", raising=False)
        monkeypatch.delenv("HTTP_PROXY", raising=False)
        yield lines
