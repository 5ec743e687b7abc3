"""ADK's clients for agents and MCP servers, carrying a chain."""

from collections.abc import Callable
from functools import partial
from typing import Any

import httpx
import httpx2
from google.adk.agents.readonly_context import ReadonlyContext
from google.adk.agents.remote_a2a_agent import RemoteA2aAgent
from google.adk.tools.base_tool import BaseTool
from google.adk.tools.base_toolset import BaseToolset
from google.adk.tools.mcp_tool.mcp_session_manager import StreamableHTTPConnectionParams
from google.adk.tools.mcp_tool.mcp_toolset import McpToolset

from .._call import Call, current, hooks
from .._caller import Caller
from .._gateway import new_client
from .._guard import CARD_PATH
from .._tokens import TokenSource


def remote_agent(
    name: str, url: str, *, tokens: TokenSource | None = None, timeout: float = 600, **options: Any
) -> RemoteA2aAgent:
    """Returns the agent at a URL of the gateway, called with the current call's chain.

    An agent that begins chains passes `tokens` instead. `options` are RemoteA2aAgent's.
    """
    client = new_client(httpx, url, timeout=timeout, event_hooks=tokens.hooks if tokens else hooks)
    return RemoteA2aAgent(name=name, agent_card=url.rstrip("/") + CARD_PATH, httpx_client=client, **options)


def mcp_toolset(
    url: str, *, tokens: TokenSource | None = None, timeout: float = 30, **options: Any
) -> BaseToolset:
    """Returns the tools of the MCP server at a URL of the gateway, called with the current call's chain.

    An agent that begins chains passes `tokens` instead. `options` are McpToolset's.
    """
    connect = partial(_connect, url, timeout, options)
    return connect(tokens) if tokens else _ToolsetPerCall(connect)


class _ToolsetPerCall(BaseToolset):
    """Gives each invocation an MCP session of its own, which ends with it."""

    def __init__(self, connect: Callable[[Call], McpToolset]) -> None:
        # A resumed invocation keeps its id, but belongs to a new call.
        super().__init__(disable_invocation_cache=True)
        self._connect = connect
        self._toolsets: dict[Call, McpToolset] = {}

    async def get_tools(self, readonly_context: ReadonlyContext | None = None) -> list[BaseTool]:
        if readonly_context is None:
            # The card is being built, and there is no caller to list tools as.
            return []
        call = current()
        # Within the session, a failure to redeem would surface only as a closed connection.
        await call.token()
        if call not in self._toolsets:
            self._toolsets[call] = self._connect(call)
            call.cleanup.push_async_callback(lambda: self._toolsets.pop(call).close())
        return await self._toolsets[call].get_tools_with_prefix(readonly_context)


def _connect(url: str, timeout: float, options: dict[str, Any], caller: Caller) -> McpToolset:
    make_client = partial(new_client, httpx2, url, event_hooks=caller.hooks)
    params = StreamableHTTPConnectionParams(url=url, timeout=timeout, httpx_client_factory=make_client)
    toolset = McpToolset(connection_params=params, **options)
    # Where Google's client certificates are on, ADK looks for Google credentials, at the metadata server too,
    # and with them may replace our client. Its only switch is one that all Google libraries share.
    toolset._mcp_session_manager._get_mtls_transport = _no_transport  # type: ignore[method-assign]
    return toolset


async def _no_transport() -> None:
    return None
