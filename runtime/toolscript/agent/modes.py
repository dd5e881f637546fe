"""What each mode offers the model. The loop is the same for both."""

from toolscript.agent.conversation import Block, Prefix, sendable
from toolscript.agent.options import Options
from toolscript.agent.output import Output
from toolscript.agent.reply import PROGRAM_TOOL
from toolscript.agent.result import Mode
from toolscript.errors import UsageError
from toolscript.prompts import prompt
from toolscript.sandbox.sandbox import Sandbox
from toolscript.tools.api_definitions import check_strict_limits
from toolscript.tools.catalog import Catalog

READ_TOOL, SEARCH_TOOL, FINISH_TOOL = "read_result", "search_tools", "finish"
_MOST_DEFERRED_TOOLS = 10_000


def prefix_for(
    mode: Mode, catalog: Catalog, sandbox: Sandbox, options: Options, output: Output | None
) -> Prefix:
    """The system prompt and tools of a conversation in this mode. Blocks."""
    names = direct_tools(catalog, mode)
    tools = [catalog.api_tool(name) for name in names]
    if mode == "program":
        if any(tool.get("name") == PROGRAM_TOOL for tool in tools):
            raise UsageError(
                f"A tool named {PROGRAM_TOOL} can't be called directly in program mode. Rename it."
            )
        # Or the API would hold a program back until all of it is written.
        tools.insert(0, sandbox.describe() | {"eager_input_streaming": True})
    elif catalog.searched:
        tools = _behind_search(catalog, dict(zip(names, tools, strict=True)), options.tool_choice)
    tools += catalog.server_tools
    if names:
        tools.append(_own_tool(catalog, READ_TOOL, _one_argument("page", "integer")))
    if mode == "classic" and output:
        tools.append(_own_tool(catalog, FINISH_TOOL, output.input_schema()))
    # In program mode, the servers' instructions stand with the stubs.
    instructions = catalog.instructions() if mode == "classic" else ""
    system = "\n\n".join(filter(None, [prompt(f"system_{mode}"), options.system, instructions]))
    # The mark on `system` caches the tools, and a request may hold only four.
    unmarked = [{key: value for key, value in tool.items() if key != "cache_control"} for tool in tools]
    return Prefix(mode, sendable(system), sendable(unmarked))


def users_system(prefix: Prefix) -> str:
    """The part of a system prompt that is the user's or their servers', which follows our one paragraph."""
    return prefix.system.partition("\n\n")[2]


def check_strict_tools(catalog: Catalog, mode: Mode) -> None:
    names = [name for name in direct_tools(catalog, mode) if catalog.tools[name].strict]
    check_strict_limits([catalog.api_tool(name) for name in names])


def fits_classic(catalog: Catalog) -> bool:
    return len(direct_tools(catalog, "classic")) <= _MOST_DEFERRED_TOOLS


def direct_tools(catalog: Catalog, mode: Mode) -> list[str]:
    """The user's tools that the model may call with no program."""
    if mode == "program":
        return [name for name, tool in catalog.tools.items() if tool.offered_directly]
    return [name for name, tool in catalog.tools.items() if tool.callers != "program"]


def own_name(catalog: Catalog, name: str) -> str:
    """The name of one of the agent's own tools, which gives way to a user's tool."""
    while catalog.from_api_name(name) is not None:
        name += "_"
    return name


def _behind_search(catalog: Catalog, tools: dict[str, Block], chosen: str) -> list[Block]:
    """All are declared, so that the list never changes, but the API shows one only when a search finds it."""
    if not fits_classic(catalog):
        raise UsageError(
            f"Classic mode takes at most {_MOST_DEFERRED_TOOLS:,} tools, not {len(tools):,}. "
            'Give fewer, or use mode="program".'
        )
    deferred = [
        tool if name == chosen or catalog.tools[name].definition else tool | {"defer_loading": True}
        for name, tool in tools.items()
    ]
    return [_own_tool(catalog, SEARCH_TOOL, _one_argument("query", "string")), *deferred]


def _own_tool(catalog: Catalog, name: str, schema: Block) -> Block:
    return {"name": own_name(catalog, name), "description": prompt(f"tool_{name}"), "input_schema": schema}


def _one_argument(name: str, kind: str) -> Block:
    return {"type": "object", "properties": {name: {"type": kind}}, "required": [name]}
