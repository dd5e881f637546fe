"""What a task demands besides an answer: a tool (`tool_choice`) and a typed output (`output_type`)."""

import json
from collections.abc import Iterator

from toolscript.agent.conversation import Block, Prefix
from toolscript.agent.modes import FINISH_TOOL, direct_tools, own_name
from toolscript.agent.output import Output
from toolscript.agent.reply import PROGRAM_TOOL, Reply
from toolscript.agent.task import Task
from toolscript.errors import ToolError, UsageError
from toolscript.prompts import prompt

NO_TOOLS = {"type": "none"}


def check_tool_choice(task: Task, prefix: Prefix) -> None:
    """Raise `UsageError` for a choice that can't be met."""
    name, catalog = task.options.tool_choice, task.dispatcher.catalog
    names = [*(catalog.tools if prefix.mode == "program" else direct_tools(catalog, "classic")), PROGRAM_TOOL]
    names += [tool.get("name", "") for tool in catalog.server_tools]
    if _wants_tool(task) and not (prefix.tools and name in ("any", *names)):
        raise UsageError(
            f"tool_choice={name!r} matches no tool that the model can call. "
            'Use "auto", "any", "none" or the name of one of the tools.'
        )


def tool_choice(task: Task) -> Block:
    """The API's parameter. A model that rejects forcing has only `instructions` and `reminder`."""
    if task.progress.rounds == 0 and task.options.tool_choice == "none":
        return NO_TOOLS
    may_force = task.facts.accepts_forcing and task.options.thinking.get("type") != "enabled"
    if not (task.progress.rounds == 0 and _wants_tool(task) and may_force):
        return {"type": "auto"}
    name = _chosen_api_tool(task)
    return {"type": "tool", "name": name} if name else {"type": "any"}


def instructions(task: Task) -> Iterator[str]:
    """What follows the task's own text."""
    if _wants_tool(task):
        yield _choice_text(task)
    if task.output:
        yield _output_text(task, task.output)
    elif task.dispatcher.permissions.dry_run:
        yield prompt("dry_run")


def note_reply(task: Task, reply: Reply) -> None:
    """Record whether the reply calls the chosen tool."""
    called = {block["name"] for block in reply.content if block["type"].endswith("tool_use")}
    if called and _wants_tool(task) and _chosen_api_tool(task) in (None, *called):
        task.progress.used_chosen_tool = True


def objection_to_calls(task: Task) -> str | None:
    """Why none of the last reply's calls may run, as none could have been made under a forced choice."""
    if task.progress.rounds == 1 and task.options.tool_choice == "none":
        return prompt("not_run", reason="Tools were off for this reply.")
    return prompt("not_run", reason=_choice_text(task)) if _wants_tool(task) else None


def reminder(task: Task, text: str) -> str | None:
    """What to tell a model that has ended its turn with this text, or `None` if the task is done."""
    return take_output(task, text) if _is_choice_met(task) else _choice_text(task)


def is_finished(task: Task) -> bool:
    """Whether a call has given the output, so that no closing reply is needed."""
    return task.output is not None and task.output.is_given and _is_choice_met(task)


def take_output(task: Task, text: str) -> str | None:
    """Read the text as the output, if one is still wanted. Returns what is wrong with it."""
    if task.output and not task.output.is_given:
        try:
            task.output.read_text(text)
        except ToolError as error:
            return f"{error}\n{_output_text(task, task.output)}"
    return None


def _wants_tool(task: Task) -> bool:
    return task.options.tool_choice not in ("auto", "none") and not task.progress.used_chosen_tool


def _names_users_tool(task: Task) -> bool:
    name = task.options.tool_choice
    return name in task.dispatcher.catalog.tools and name not in ("auto", "any", "none")


def _is_choice_met(task: Task) -> bool:
    if _names_users_tool(task):
        return task.options.tool_choice in task.dispatcher.calls.counts
    return not _wants_tool(task)


def _is_for_programs(task: Task) -> bool:
    if not _names_users_tool(task) or task.conversation.prefix.mode != "program":
        return False
    return task.options.tool_choice not in direct_tools(task.dispatcher.catalog, "program")


def _chosen_api_tool(task: Task) -> str | None:
    name, catalog = task.options.tool_choice, task.dispatcher.catalog
    if _is_for_programs(task):
        return PROGRAM_TOOL
    chosen = catalog.api_name(name) if name in catalog.tools else name
    # Any tool will do where the choice has no entry of its own: a toolset, or run_python after a fallback.
    is_offered = any(tool.get("name") == chosen for tool in task.conversation.prefix.tools)
    return chosen if is_offered and name != "any" else None


def _choice_text(task: Task) -> str:
    if _is_for_programs(task):
        alias = task.dispatcher.catalog.alias(task.options.tool_choice)
        return prompt("call_first", tool=f"{alias} from a program")
    return prompt("call_first", tool=_chosen_api_tool(task) or "a tool")


def _output_text(task: Task, output: Output) -> str:
    prefix, finish = task.conversation.prefix, own_name(task.dispatcher.catalog, FINISH_TOOL)
    if prefix.mode == "classic":
        # A conversation's tools are fixed, so an earlier task may have left no such tool, or another type's.
        offered = {tool.get("name"): tool.get("input_schema") for tool in prefix.tools}
        if offered.get(finish) == output.input_schema():
            return prompt("output_by_tool", tool=finish)
    text = json.dumps(output.schema, ensure_ascii=False, separators=(",", ":"))
    return prompt("output_by_program" if prefix.mode == "program" else "output_by_text", schema=text)
