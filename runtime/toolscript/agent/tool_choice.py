"""A task's `tool_choice`: forced through the API where the model accepts that, and otherwise asked for in words."""

from toolscript.agent.conversation import Block, Prefix
from toolscript.agent.modes import direct_tools
from toolscript.agent.reply import PROGRAM_TOOL, Reply
from toolscript.errors import UsageError
from toolscript.prompts import prompt
from toolscript.tools.catalog import Catalog

NO_TOOLS = {"type": "none"}


class ToolChoice:
    """The option's value `name`, as it applies to a conversation that opens with `prefix`."""

    def __init__(self, name: str, catalog: Catalog, prefix: Prefix) -> None:
        self._name = name
        self._catalog = catalog
        self._prefix = prefix
        self.wants_a_tool = name not in ("auto", "none")
        self.users_tool = name if name in catalog.tools and name not in ("auto", "any", "none") else None
        """The name of the chosen tool, if it is one of the user's."""

    def check(self) -> None:
        """Raise `UsageError` for a choice that can't be met."""
        catalog, prefix = self._catalog, self._prefix
        names = [
            *(catalog.tools if prefix.mode == "program" else direct_tools(catalog, "classic")),
            PROGRAM_TOOL,
        ]
        names += [tool.get("name", "") for tool in catalog.server_tools]
        if self.wants_a_tool and not (prefix.tools and self._name in ("any", *names)):
            raise UsageError(
                f"tool_choice={self._name!r} matches no tool that the model can call. "
                'Use "auto", "any", "none" or the name of one of the tools.'
            )

    def for_first_request(self, *, may_force: bool) -> Block:
        """The API's parameter."""
        if self._name == "none":
            return NO_TOOLS
        if not (self.wants_a_tool and may_force):
            return {"type": "auto"}
        name = self._api_tool()
        return {"type": "tool", "name": name} if name else {"type": "any"}

    def is_called_in(self, reply: Reply) -> bool:
        called = {block["name"] for block in reply.content if block["type"].endswith("tool_use")}
        return bool(called) and self._api_tool() in (None, *called)

    def instruction(self) -> str:
        if self._is_for_programs():
            return prompt("call_first", tool=f"{self._catalog.alias(self._name)} from a program")
        return prompt("call_first", tool=self._api_tool() or "a tool")

    def _is_for_programs(self) -> bool:
        if self.users_tool is None or self._prefix.mode != "program":
            return False
        return self._name not in direct_tools(self._catalog, "program")

    def _api_tool(self) -> str | None:
        """None where any will do, also for a choice with no entry of its own: a toolset, or after a fallback."""
        if self._is_for_programs():
            return PROGRAM_TOOL
        chosen = self._catalog.api_name(self._name) if self._name in self._catalog.tools else self._name
        is_offered = any(tool.get("name") == chosen for tool in self._prefix.tools)
        return chosen if is_offered and self._name != "any" else None
