"""Waybill for Google ADK: serve an agent behind the guard, and call on through the gateway."""

from ._authorize import AuthorizeTools, Facts
from ._outbound import mcp_toolset, remote_agent
from ._serve import to_a2a

__all__ = ["AuthorizeTools", "Facts", "mcp_toolset", "remote_agent", "to_a2a"]
