"""Getting one reply: requests are repeated, within a bound, until a reply is whole or ends the task."""

import asyncio
import time
from dataclasses import asdict
from typing import Any

from toolscript.agent import api_errors, pictures
from toolscript.agent.conversation import Block, Conversation, is_call
from toolscript.agent.options import Options
from toolscript.agent.reply import Reader, Reply
from toolscript.agent.request import build_request
from toolscript.agent.task import Task
from toolscript.errors import ModelError
from toolscript.events import Listener, RequestStarted, ResponseFinished

_MAX_TOKENS = (16_000, 32_000, 64_000)
_PAUSES = (0, 0.5, 2)
"""Seconds before each new try after a broken stream. The SDK retries only what fails before the stream."""


async def ask(task: Task, conversation: Conversation, tool_choice: Block, deltas: Listener) -> Reply:
    """Return a reply that `is_whole` or `ends_task`, or raise `ModelError`."""
    sizes, pauses = _sizes(task.options), list(_PAUSES)
    while True:
        task.save()
        _announce(task, conversation)
        request = build_request(conversation, task.options, tool_choice)
        try:
            reply, error = await _request(task, {"max_tokens": sizes[0]} | request, deltas)
        except Exception as refusal:
            if _drop_refused_pictures(task, conversation, refusal):
                continue
            return _as_too_long(task, conversation, refusal)
        if reply.stop_reason == "max_tokens" and len(sizes) > 1 and _may_fit_next_time(task, reply, request):
            del sizes[0]
        elif reply.is_whole or reply.ends_task:
            return reply
        elif pauses and reply.stop_reason != "server_timeout":
            await asyncio.sleep(pauses.pop(0))
        elif error:
            raise api_errors.model_error(error, task.options.model) from error
        else:
            raise ModelError(
                f"The API gave no complete reply, with {len(_PAUSES) - len(pauses)} more tries "
                f"(stop reason: {reply.stop_reason or 'none, the stream ended early'}). Try again later."
            )


async def _request(task: Task, request: dict[str, Any], deltas: Listener) -> tuple[Reply, Exception | None]:
    """One request: its reply, and the error that broke the stream if one did."""
    reader, started, broke = Reader(), time.monotonic(), None
    try:
        await task.client.send(request, reader, deltas)
    except Exception as error:
        if not (reader.opened and api_errors.may_pass(error)):
            raise
        broke = error
    reply = reader.reply(task.facts.price)
    _account(task, reply, time.monotonic() - started)
    return reply, broke


def _drop_refused_pictures(task: Task, conversation: Conversation, error: Exception) -> bool:
    if api_errors.is_about_a_picture(error) and pictures.withdraw(
        conversation, api_errors.refused_paths(error)
    ):
        task.announced -= 1
        return True
    return False


def _as_too_long(task: Task, conversation: Conversation, error: Exception) -> Reply:
    """The reply that stands for a refusal which a new conversation would mend. Any other is a `ModelError`."""
    for_an_older_picture = api_errors.is_about_a_picture(error) and pictures.Room(conversation).used
    if not (api_errors.is_too_long(error) or for_an_older_picture):
        raise api_errors.model_error(error, task.options.model) from error
    task.progress.window = api_errors.stated_window(error) or task.progress.window
    return Reply("model_context_window_exceeded")


def _sizes(options: Options) -> list[int]:
    """The values of `max_tokens` to try. The API wants one above a manual thinking budget."""
    budget = options.thinking.get("budget_tokens", 0)
    return [size for size in _MAX_TOKENS if size > budget] or [budget + _MAX_TOKENS[0]]


def _may_fit_next_time(task: Task, reply: Reply, request: dict[str, Any]) -> bool:
    """The user's own `max_tokens` is never raised: under it, only a cut call is worth another try."""
    return not task.is_over_budget() and ("max_tokens" not in request or any(map(is_call, reply.content)))


def _announce(task: Task, conversation: Conversation) -> None:
    task.emit(RequestStarted(task.progress.rounds + 1, conversation.messages[task.announced :]))
    task.announced = conversation.sent = len(conversation.messages)


def _account(task: Task, reply: Reply, duration: float) -> None:
    task.spend(reply.usage)
    task.emit(
        ResponseFinished(
            round=task.progress.rounds + 1,
            stop_reason=reply.stop_reason,
            content=reply.content,
            window=task.progress.window,
            duration=duration,
            **asdict(reply.usage),
        )
    )
