"""Asks the gateway before each tool runs."""

from collections.abc import Callable, Mapping
from typing import Any, NamedTuple

from google.adk.plugins.base_plugin import BasePlugin
from google.adk.tools.base_tool import BaseTool
from google.adk.tools.tool_context import ToolContext

from .._call import authorize
from .._errors import WaybillError


class Facts(NamedTuple):
    """What a tool call is about to do, as policies see it."""

    skill: str
    action: str = ""
    resource: str = ""


class AuthorizeTools(BasePlugin):
    """A plugin that runs a tool, in any agent of the tree, only once the gateway allows it.

    `facts` maps a tool's name to a function of its arguments, or to None if it needs no
    decision. Any other tool's name is its skill. The model gets a refusal as the tool's result.
    """

    def __init__(self, facts: Mapping[str, Callable[[dict[str, Any]], Facts] | None] | None = None) -> None:
        super().__init__(name="waybill_authorize_tools")
        self._facts = dict(facts or {})

    async def before_tool_callback(
        self, *, tool: BaseTool, tool_args: dict[str, Any], tool_context: ToolContext
    ) -> dict[str, Any] | None:
        describe = self._facts.get(tool.name)
        if describe is None and tool.name in self._facts:
            return None
        try:
            facts = describe(tool_args) if describe else Facts(tool.name)
        except (LookupError, TypeError, ValueError) as error:
            return {"error": f"the arguments do not say what {tool.name} would do: {error!r}"}
        try:
            await authorize(*facts)
        except WaybillError as error:
            return {"error": str(error)}
        return None
