"""All the tools of one agent or sandbox: their names, their stubs, and the search among them."""

import copy
import logging
import textwrap
import threading
from collections.abc import Iterable, Mapping
from contextlib import ExitStack
from functools import cached_property
from typing import Any, Protocol

from toolscript.errors import ServerError, ToolDefinitionError, ToolError
from toolscript.prompts import prompt
from toolscript.tools.api_definitions import api_definition
from toolscript.tools.describe import names, sdk_tools
from toolscript.tools.describe.error_text import clipped
from toolscript.tools.describe.type_text import printable
from toolscript.tools.search import Index, choose_index
from toolscript.tools.stubs import StubWriter
from toolscript.tools.tool import Tool

# Characters of stubs that a prompt may hold: about 7,000 tokens.
STUB_BUDGET = 24_000
MOST_RESULTS = 100
LONGEST_INSTRUCTIONS = 4000

log = logging.getLogger("toolscript.tools")


class ToolSource(Protocol):
    """Tools that are known only once something is open, such as an MCP server. Its methods block.

    It may also have `instructions`, a text for the model about its tools, and be `optional`: see `Catalog.open`.
    """

    @property
    def name(self) -> str:
        """The prefix for one of its tools whose name another tool has already."""

    def open(self) -> None: ...
    def tools(self) -> list[Tool]:
        """The same list object until the tools change."""

    def close(self) -> None: ...


class Catalog:
    """The tools of one agent or sandbox, under the names that programs and the API know them by.

    `tools` takes functions, `Tool`s, `ToolSource`s and the dicts of server tools. Raises `ToolDefinitionError`
    for a tool that can't be described, and for two with one name.
    """

    def __init__(self, tools: Iterable[Any], *, search: str = "keyword") -> None:
        self._make_index = choose_index(search)
        self._own: dict[str, Tool] = {}
        self._sources: list[ToolSource] = []
        self.server_tools: list[dict[str, Any]] = []
        for each in distinct(tools):
            self._add(each)
        self._aliases = names.Aliases(names.program_name)
        self._api_names = names.Aliases(names.api_name, taken=self._fixed_api_names())
        self._listed: list[list[Tool]] = []
        self._assigned_names: dict[tuple[int, str], str] = {}
        self._listed_names: dict[str, str] = {}
        self._opened: ExitStack | None = None
        self._lock = threading.Lock()
        self._indexing = threading.Lock()
        self._set_tools(self._own)

    def _add(self, given: Any) -> None:
        if isinstance(given, Mapping):
            sdk_tools.check_server_tool(dict(given))
            self.server_tools.append(dict(given))
        elif not callable(given) and all(hasattr(given, each) for each in ("open", "tools", "close")):
            self._sources.append(given)
        else:
            tool = given if isinstance(given, Tool) else Tool(function=given)
            check(tool)
            if self._own.setdefault(tool.name, tool) is not tool:
                raise duplicate_name_error(tool.name)

    def _fixed_api_names(self) -> list[str]:
        """The names that Anthropic's own tool types must have."""
        fixed = [each["name"] for each in self.server_tools if "name" in each]
        fixed += [fixed_name(tool) for tool in self._own.values() if tool.definition]
        if repeated := {name for name in fixed if fixed.count(name) > 1}:
            raise duplicate_name_error(min(repeated))
        return fixed

    def _set_tools(self, tools: dict[str, Tool]) -> None:
        self._aliases.add(tools)
        self._api_names.add(name for name, tool in tools.items() if not tool.definition)
        self.tools: Mapping[str, Tool] = tools
        self._indexes: dict[str, Index] = {}
        for derived in ("_all_stubs", "_specs"):
            vars(self).pop(derived, None)

    def open(self) -> None:
        """Open the sources and add their tools. If one fails, none stays open.

        An optional source that can't be reached is left out with a warning, unless all the sources have failed.
        """
        with self._lock:
            if self._opened is not None:
                return
            with ExitStack() as opened:
                self._open_sources(opened)
                self._update_from_sources()
                self._opened = opened.pop_all()

    def _open_sources(self, opened: ExitStack) -> None:
        failures = 0
        for source in self._sources:
            try:
                source.open()
            except ServerError as error:
                failures += 1
                if not getattr(source, "optional", False) or failures == len(self._sources):
                    raise
                log.warning("A server is left out: %r", str(error))
            else:
                opened.callback(source.close)

    def close(self) -> None:
        """Close the sources."""
        with self._lock:
            opened, self._opened = self._opened, None
        if opened is not None:
            opened.close()

    def refresh(self) -> bool:
        """Apply changes in the sources' lists of tools, and return whether there were any."""
        return self._opened is not None and self._update_from_sources()

    def _update_from_sources(self) -> bool:
        listed = [source.tools() for source in self._sources]
        if list(map(id, listed)) == list(map(id, self._listed)):
            return False
        tools = dict(self._own)
        for source, offered in zip(self._sources, listed, strict=True):
            for tool in filter(is_usable, offered):
                name = self._assign_name(source, tool.name)
                tools.setdefault(name, tool if name == tool.name else renamed(tool, name))
        self._listed = listed
        self._set_tools(tools)
        return True

    def _assign_name(self, source: ToolSource, listed: str) -> str:
        """The name of a source's tool. It is never reused, so no other tool inherits its rules and approvals."""
        if (id(source), listed) not in self._assigned_names:
            name, number = listed, 1
            while name in self._own or name in self._listed_names:
                name = f"{source.name}_{listed}" + (f"_{number}" if number > 1 else "")
                number += 1
            self._assigned_names[id(source), listed], self._listed_names[name] = name, listed
        return self._assigned_names[id(source), listed]

    def listed_name(self, name: str) -> str:
        """The name that the tool's source gave it, which differs only where another tool had it first."""
        return self._listed_names.get(name, name)

    def alias(self, name: str) -> str:
        """The tool's name inside a program."""
        return self._aliases.of[name]

    def api_name(self, name: str) -> str:
        """The tool's name in requests to the API."""
        return self._api_names.of.get(name) or fixed_name(self.tools[name])

    def from_api_name(self, api_name: str) -> str | None:
        """The name of the tool that the API calls `api_name`, if there is one."""
        name = self._api_names.names.get(api_name)
        if name is None:
            return next((n for n, t in self._own.items() if t.definition and fixed_name(t) == api_name), None)
        return name if name in self.tools else None

    def api_tool(self, name: str) -> dict[str, Any]:
        """The tool's definition for the API."""
        return api_definition(self.tools[name], self.api_name(name))

    def specs(self) -> list[list[Any]]:
        """For each tool that programs may call: name, alias, keywords (None for any), and whether it writes.

        The list is the same object until the tools change.
        """
        return self._specs

    @cached_property
    def _specs(self) -> list[list[Any]]:
        return [
            [tool.name, self.alias(tool.name), tool.interface.keywords, tool.writes]
            for tool in self._callable_by("program")
        ]

    def _callable_by(self, caller: str) -> list[Tool]:
        return [tool for tool in self.tools.values() if tool.callers in (caller, "both")]

    def _write_stubs(self, tools: Iterable[Tool]) -> StubWriter:
        stubs = StubWriter(self._aliases.names)
        for tool in tools:
            stubs.add(tool, self.alias(tool.name))
            if stubs.length > STUB_BUDGET:
                break
        return stubs

    @cached_property
    def _all_stubs(self) -> StubWriter:
        return self._write_stubs(tool for tool in self.tools.values() if not tool.definition)

    @property
    def searched(self) -> bool:
        """Whether the tools are too many for a prompt, so that the model must search for them."""
        return self._all_stubs.length > STUB_BUDGET

    def stubs(self) -> str:
        """The stubs of the tools that programs may call or, past the budget, a notice to search for them."""
        tools = self._callable_by("program")
        stubs = prompt("many_tools", count=f"{len(tools):,}") if self.searched else self._write_stubs(tools)
        comments = textwrap.indent(self.instructions(), "# ", lambda line: True)
        return f"{comments}\n\n{stubs}" if comments else str(stubs)

    def instructions(self) -> str:
        """What the sources want the model to know about their tools."""
        texts = [(each.name, text) for each in self._sources if (text := getattr(each, "instructions", ""))]
        return "\n\n".join(
            printable(
                prompt(
                    "server_instructions", name=repr(name), instructions=clipped(text, LONGEST_INSTRUCTIONS)
                )
            )
            for name, text in texts
        )

    def search(self, query: str, limit: int = 5, caller: str = "program") -> list[dict[str, str]]:
        """The best tools for a query, best first. Blocks: the first search builds the index."""
        if not isinstance(query, str) or type(limit) is not int or limit < 1:
            raise ToolError("search_tools takes a query, as text, and a limit of 1 or more.")
        with self._indexing:
            indexes = self._indexes
            if caller not in indexes:
                indexes[caller] = self._make_index(self._callable_by(caller))
        named = self.tools.get(self._aliases.names.get(query.strip(), query.strip()))
        found = [named] if named and named.callers in (caller, "both") else []
        found += [
            tool for tool in indexes[caller].search(query, min(limit, MOST_RESULTS)) if tool is not named
        ]
        call_as = self.alias if caller == "program" else self.api_name
        return [
            {"tool": tool.name, "name": call_as(tool.name), "stub": str(self._write_stubs([tool]))}
            for tool in found[:limit]
        ]


def distinct(tools: Iterable[Any]) -> Iterable[Any]:
    """The tools, with each object once. Raises `ToolDefinitionError` if `tools` isn't a list of them."""
    if isinstance(tools, str | Mapping) or not isinstance(tools, Iterable):
        raise ToolDefinitionError(f"tools must be a list of tools, not {tools!r:.60}. Write tools=[...].")
    return {id(each): each for each in tools}.values()


def check(tool: Tool) -> None:
    """Describe the tool now, so that a `ToolDefinitionError` can't end a task midway."""
    if tool.interface and tool.strict:
        api_definition(tool, tool.name)


def is_usable(tool: Tool) -> bool:
    """Whether a source's tool can be described. One faulty tool shouldn't cost the user the server's others."""
    try:
        check(tool)
    except ToolDefinitionError as error:
        log.warning("A tool is left out: %r", str(error))
        return False
    return True


def renamed(tool: Tool, name: str) -> Tool:
    duplicate = copy.copy(tool)
    duplicate.name = name
    return duplicate


def fixed_name(tool: Tool) -> str:
    return sdk_tools.name_in(tool.definition or {})


def duplicate_name_error(name: str) -> ToolDefinitionError:
    return ToolDefinitionError(f"Two tools are named {name!r}. Rename one with tool(function, name=...).")
