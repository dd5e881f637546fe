"""How a task enters a conversation, and how it moves to a new one.

History is append-only and a prefix never changes. So compaction, a late fallback and a change of tools are
one mechanism: a new conversation that opens with the task, a summary and the record of writes.
"""

import json
import warnings
from dataclasses import replace

from toolscript.agent import demands, pictures
from toolscript.agent.asking import ask
from toolscript.agent.conversation import Block, Prefix
from toolscript.agent.modes import FINISH_TOOL, fits_classic, own_name, prefix_for
from toolscript.agent.task import Task
from toolscript.errors import SandboxUnavailable
from toolscript.events import ConversationStarted, FellBack
from toolscript.observe.text import one_line
from toolscript.prompts import prompt

_COMPACT_AT = 0.75
_WORTH_COMPACTING = 0.1
_FAILURES_BEFORE_FALLBACK = 3
_CALLS_THAT_CLASSIC_CAN_MAKE = 100
_TRANSCRIPT_BLOCK_CHARACTERS = 4000


def enter(task: Task, prefix: Prefix, files_text: str) -> None:
    """Add the task to the agent's conversation, or to a new one if that can't take it."""
    conversation = task.conversation
    conversation.files_text = "\n".join(filter(None, [conversation.files_text, files_text]))
    is_same = _standing_tools(task, prefix) == _standing_tools(task, conversation.prefix)
    is_at_rest = not (conversation.is_mid_turn() or conversation.open_calls())
    can_go_on = conversation.messages and is_same and is_at_rest
    if conversation.messages and conversation.was_stopped:
        # Or the model would take up a task that the user has cancelled.
        conversation.say(prompt("task_stopped"))
    if can_go_on:
        announce(task, "start")
        conversation.say(task.progress.text, files_text, *demands.instructions(task))
    else:
        _restart(task, prefix, "start", _transcript(task))


def tell(task: Task, note: str) -> None:
    if not task.conversation.is_mid_turn():
        task.conversation.say(note)


def is_full(task: Task) -> bool:
    conversation, window = task.conversation, task.progress.window
    tokens = conversation.tokens()
    has_grown = tokens - conversation.opening_tokens > window * _WORTH_COMPACTING
    is_crowded = (tokens > window * _COMPACT_AT and has_grown) or pictures.Room(
        conversation
    ).used > _COMPACT_AT
    return is_crowded and can_compact(task) and not conversation.is_mid_turn()


def can_compact(task: Task) -> bool:
    return len(task.conversation.messages) > 1


async def compact(task: Task) -> None:
    """Go on from the model's own summary. If it can't write one, from the ends of the transcript."""
    summary = ""
    if not task.conversation.is_mid_turn():
        # On a copy, so that a cancelled task doesn't leave this request in the history.
        draft = replace(task.conversation, messages=list(task.conversation.messages))
        draft.say(prompt("summarize"))
        reply = await ask(task, draft, demands.NO_TOOLS, deltas=lambda delta: None)
        summary = reply.text if reply.is_whole else ""
    _restart(task, task.conversation.prefix, "compaction", summary.strip() or _transcript(task))


def may_fall_back(task: Task) -> bool:
    return (
        task.options.mode == "auto"
        and not task.conversation.files_text
        and fits_classic(task.dispatcher.catalog)
    )


def fall_back_if_programs_fail(task: Task) -> None:
    is_stuck = task.progress.failed_programs >= _FAILURES_BEFORE_FALLBACK
    if is_stuck and may_fall_back(task) and task.dispatcher.calls.total < _CALLS_THAT_CLASSIC_CAN_MAKE:
        error = task.programs[-1].error
        fall_back(task, f"Three programs in a row failed. The last: {error and error.message[:300]}")


def fall_back(task: Task, cause: str | SandboxUnavailable) -> None:
    """Move the task to classic mode, in the middle of its conversation."""
    note_fallback(task, cause)
    task.progress.failed_programs = task.progress.repeats = 0
    _restart(task, prefix_for(task, "classic"), "fallback", _transcript(task))
    task.conversation.say(prompt("fell_back"))


def note_fallback(task: Task, cause: str | SandboxUnavailable) -> None:
    reason = cause if isinstance(cause, str) else f"No sandbox could be started. {cause}"
    task.conversation.fallback_reason = reason
    task.emit(FellBack(reason))
    warnings.warn(f"toolscript fell back to classic mode. {one_line(reason)}", RuntimeWarning, stacklevel=1)


def _restart(task: Task, prefix: Prefix, reason: str, summary: str) -> None:
    conversation = task.conversation
    conversation.restart(prefix)
    announce(task, reason)
    conversation.say(task.progress.text, conversation.files_text, *demands.instructions(task))
    if summary:
        conversation.say(prompt("so_far", summary=summary))
    if writes := task.dispatcher.writes_made():
        conversation.say(prompt("writes_so_far", writes=writes))


def announce(task: Task, reason: str) -> None:
    prefix, task.announced = task.conversation.prefix, 0
    task.emit(ConversationStarted(prefix.mode, reason, prefix.system, prefix.tools))


def _standing_tools(task: Task, prefix: Prefix) -> list[Block]:
    """Those that don't depend on a task's `output_type`, which is no reason to leave a conversation."""
    finish = own_name(task.dispatcher.catalog, FINISH_TOOL)
    return [tool for tool in prefix.tools if tool.get("name") != finish]


def _transcript(task: Task) -> str:
    """The history as text, in about a tenth of the window. It costs no request."""
    lines = [
        _shortened(f"{message['role']}: {text}", _TRANSCRIPT_BLOCK_CHARACTERS)
        for message in task.conversation.messages
        for block in message["content"]
        if (text := _as_text(block)) and text != task.progress.text
    ]
    return _shortened("\n".join(lines), task.progress.window // 4)


def _as_text(block: Block) -> str:
    match block["type"]:
        case "text":
            return str(block["text"])
        case "tool_use":
            return f"called {block['name']} {json.dumps(block['input'], ensure_ascii=False)}"
        case "tool_result":
            return f"the result: {' '.join(map(_as_text, block['content']))}"
    return ""


def _shortened(text: str, length: int) -> str:
    if len(text) <= length:
        return text
    return f"{text[: length // 2]}\n[{len(text) - length:,} characters left out]\n{text[-length // 2 :]}"
