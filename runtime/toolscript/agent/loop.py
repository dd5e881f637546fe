"""The agent loop, for program mode and classic mode alike."""

from toolscript.agent import demands, openings
from toolscript.agent.asking import ask
from toolscript.agent.calls import Answers
from toolscript.agent.conversation import Block, is_call
from toolscript.agent.reply import Reply
from toolscript.agent.result import StopReason
from toolscript.agent.task import Task
from toolscript.errors import SandboxUnavailable
from toolscript.prompts import prompt

_REPEATS_BEFORE_TELLING = 2
_REPEATS_BEFORE_STOPPING = 4


async def run_loop(task: Task) -> StopReason:
    """Alternate replies and results until the task ends. It goes on from any state that it has left."""
    conversation = task.conversation
    while True:
        if calls := conversation.open_calls():
            await _answer(task, calls)
            if demands.is_finished(task):
                return "done"
        if limit := limit_reached(task):
            await _ask_for_last_answer(task, limit)
            return limit
        reply = await _next_reply(task, demands.tool_choice(task))
        if reply.ends_task:
            return reply.ends_task
        conversation.add_reply(reply.for_history(), reply.prompt_tokens, reply.container)
        demands.note_reply(task, reply)
        if reply.ends_turn:
            reminder = demands.reminder(task, reply.text)
            if reminder is None:
                return "done"
            conversation.say(reminder)


async def _answer(task: Task, calls: list[Block]) -> None:
    answers, progress = Answers(task, calls), task.progress
    task.save()
    try:
        await answers.run()
    except SandboxUnavailable as error:
        if not openings.may_fall_back(task):
            raise
        openings.fall_back(task, error)
        return
    digest = answers.digest()
    progress.repeats = progress.repeats + 1 if digest in progress.seen else 0
    progress.seen.append(digest)
    openings.fall_back_if_programs_fail(task)
    if _REPEATS_BEFORE_TELLING <= progress.repeats < _REPEATS_BEFORE_STOPPING:
        openings.tell(task, prompt("repeating"))


def limit_reached(task: Task) -> StopReason | None:
    if task.progress.repeats >= _REPEATS_BEFORE_STOPPING:
        return "loop"
    if task.is_over_budget():
        return "max_cost"
    return "max_rounds" if task.progress.rounds >= task.options.max_rounds else None


async def _ask_for_last_answer(task: Task, limit: StopReason) -> None:
    if task.progress.rounds == 0:  # Other tasks have spent a shared budget: there is nothing to report.
        return
    reply = await _next_reply(task, demands.NO_TOOLS, prompt("last_answer", limit=limit))
    if reply.is_whole and not any(map(is_call, reply.content)):
        task.conversation.add_reply(reply.for_history(), reply.prompt_tokens, reply.container)
        demands.take_output(task, reply.text)


async def _next_reply(task: Task, tool_choice: Block, note: str = "") -> Reply:
    if openings.is_full(task):
        await openings.compact(task)
    while True:
        openings.tell(task, note)
        reply = await ask(task, task.conversation, tool_choice, task.emit)
        if reply.ends_task != "context" or not openings.can_compact(task):
            task.progress.rounds += 1
            # A model that has answered beside its last call may end its turn with nothing more.
            has_said_all = reply.is_whole and reply.ends_turn and not reply.text.strip()
            task.progress.answer = task.progress.answer if has_said_all else reply.text
            return reply
        await openings.compact(task)
