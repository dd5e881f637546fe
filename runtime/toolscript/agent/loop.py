"""The agent loop, for program mode and classic mode alike."""

from toolscript.agent import compaction
from toolscript.agent.conversation import Block, is_call
from toolscript.agent.model import ask, ask_for_text
from toolscript.agent.reply import Reply
from toolscript.agent.result import StopReason
from toolscript.agent.task import Task
from toolscript.agent.tool_results import ToolResults
from toolscript.errors import SandboxUnavailable
from toolscript.prompts import prompt

_REPEATS_BEFORE_TELLING = 2


async def run_loop(task: Task) -> StopReason:
    """Alternate replies and results until the task ends. It can go on from any state that it has saved."""
    while True:
        if calls := task.conversation.open_calls():
            await _answer(task, calls)
            if task.is_paused():
                return "paused"
            if task.is_finished():
                return "done"
        if limit := task.limit_reached():
            await _ask_for_last_answer(task, limit)
            return limit
        reply = await _next_reply(task)
        if reply.ends_task:  # a refusal, or a reply that can't be completed
            return reply.ends_task
        task.add_reply(reply)
        if reply.ends_turn:  # It calls no tool.
            reminder = task.reminder(reply.text)  # of a chosen tool or a typed output that is still owed
            if reminder is None:
                return "done"
            task.conversation.say(reminder)


async def _answer(task: Task, calls: list[Block]) -> None:
    """Run the programs and tools that the model called, and add their results to the conversation."""
    results = ToolResults(task, calls)
    task.save()
    try:
        await results.run()
    except SandboxUnavailable as error:
        if not task.may_fall_back():
            raise
        task.fall_back(error)
        return
    if task.is_paused():
        return
    task.count_repeats(results.digest())
    task.fall_back_if_programs_fail()
    if task.progress.repeats >= _REPEATS_BEFORE_TELLING and task.limit_reached() != "loop":
        task.tell(prompt("repeating"))


async def _next_reply(task: Task, closing: str = "") -> Reply:
    """The reply for a new round, after compaction if it needs that. `closing` asks for an answer with no call."""
    if compaction.is_full(task.conversation, task.progress.window):
        await _compact(task)
    while True:
        if closing:
            task.tell(closing)
            reply = await ask_for_text(task, task.conversation, task.emit)
        else:
            reply = await ask(task, task.conversation, task.tool_choice(), task.emit)
        if reply.ends_task != "context" or not compaction.can_compact(task.conversation):
            task.count_round(reply)
            return reply
        await _compact(task)


async def _compact(task: Task) -> None:
    """Go on from the model's own summary. If it can't write one, from the ends of the transcript."""
    summary = ""
    if not task.conversation.is_mid_turn():
        draft = task.conversation.copy()  # so that a cancelled task doesn't leave this request in the history
        draft.say(prompt("summarize"))
        reply = await ask_for_text(task, draft, deltas=lambda delta: None)
        summary = reply.text if reply.is_whole else ""
    task.restart(task.conversation.prefix, "compaction", summary.strip())


async def _ask_for_last_answer(task: Task, limit: StopReason) -> None:
    if task.progress.rounds == 0:  # Other tasks have spent a shared budget: there is nothing to report.
        return
    reply = await _next_reply(task, prompt("last_answer", limit=limit))
    if reply.is_whole and not any(map(is_call, reply.content)):
        task.add_reply(reply)
        task.take_output(reply.text)
