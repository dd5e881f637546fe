"""Getting one reply from the model. The request is repeated, within a bound, until a reply is whole or final."""

import asyncio
import logging
import time
from typing import Any

from toolscript.agent import api_errors
from toolscript.agent.client import with_mark
from toolscript.agent.conversation import Block, Conversation, PictureRoom, is_call, text_block
from toolscript.agent.options import Options
from toolscript.agent.reply import Reader, Reply
from toolscript.agent.task import Task
from toolscript.agent.tool_choice import NO_TOOLS
from toolscript.errors import ModelError
from toolscript.events import Listener
from toolscript.prompts import prompt

logger = logging.getLogger("toolscript")

_MAX_TOKENS = (16_000, 32_000, 64_000)
_PAUSES = (0, 0.5, 2)
"""Seconds before each new try after a broken stream. The SDK retries only what fails before the stream."""
_OUTAGE_PAUSES = (1, 2, 4, 8, 15, 30)
"""The same while the API is busy or down. The SDK's own retries last only a second or two."""
_BUSY_STREAM_PAUSES = (2, 8, 30)
"""The same where the API says so in the middle of a stream. These tries are fewer, as each is billed."""
_CACHE_LOOKBACK_BLOCKS = 20


async def ask(task: Task, conversation: Conversation, tool_choice: Block, deltas: Listener) -> Reply:
    """`deltas` gets the text as it streams. Returns a reply that `is_whole` or `ends_task`, or raises `ModelError`."""
    sizes, outage_pauses, broken = _sizes(task.options), iter(_OUTAGE_PAUSES), 0
    while True:
        task.begin_request(conversation)
        request = _build_request(conversation, task.options, tool_choice)
        try:
            reply, error = await _request(task, {"max_tokens": sizes[0]} | request, deltas)
        except Exception as refusal:
            is_outage = api_errors.is_outage(refusal, has_answered=task.progress.rounds > 0)
            if is_outage and task.client.retries and (pause := next(outage_pauses, None)):
                await _wait_out(task, refusal, pause)
            elif not (
                api_errors.is_about_a_picture(refusal) and task.withdraw_pictures(conversation, refusal)
            ):
                return _as_too_long(task, conversation, refusal)
            continue
        if reply.stop_reason == "max_tokens" and len(sizes) > 1 and _may_fit_next_time(task, reply, request):
            del sizes[0]
            continue
        if reply.is_whole or reply.ends_task:
            return reply
        if broken == len(_PAUSES) or reply.stop_reason == "server_timeout":
            raise _gave_up(task, reply, error, broken) from error
        if reply.invalid_call:
            conversation.tell(prompt("invalid_json", tool=reply.invalid_call))
        if error and api_errors.is_outage(error, has_answered=False):
            await _wait_out(task, error, _BUSY_STREAM_PAUSES[broken])
        else:
            await asyncio.sleep(_PAUSES[broken])
        broken += 1


async def ask_for_text(task: Task, conversation: Conversation, deltas: Listener) -> Reply:
    """Like `ask`, where the conversation's last words ask for an answer with no call.

    Turning tools off voids the cache of the whole history, so that is done only if the model calls one anyway.
    """
    reply = await ask(task, conversation, {"type": "auto"}, deltas)
    if any(map(is_call, reply.content)) or (reply.is_whole and not reply.ends_turn):
        return await ask(task, conversation, NO_TOOLS, deltas)
    return reply


async def _request(task: Task, request: dict[str, Any], deltas: Listener) -> tuple[Reply, Exception | None]:
    """One request: its reply, and the error that broke the stream if one did."""
    reader, started, broke = Reader(), time.monotonic(), None
    try:
        await task.client.send(request, reader, deltas, keep_alive=not task.is_blocking)
    except Exception as error:
        if not (reader.opened and api_errors.may_pass(error)):
            raise
        broke = error
    reply = reader.reply(task.facts.price, broke)
    task.end_request(reply, time.monotonic() - started)
    return reply, broke


async def _wait_out(task: Task, error: Exception, usual: float) -> None:
    """Pause before the next try, or raise `ModelError` if the API asks for too long a wait."""
    pause = api_errors.pause_after(error, usual)
    if pause is None:
        raise api_errors.model_error(error, task.options.model) from error
    logger.warning("The API is busy or down (%s). Trying again in %.0f s.", type(error).__name__, pause)
    await asyncio.sleep(pause)


def _gave_up(task: Task, reply: Reply, error: Exception | None, tries: int) -> ModelError:
    if reply.invalid_call:
        cause = f"the arguments for {reply.invalid_call!r} were not valid JSON"
    elif error:
        return api_errors.model_error(error, task.options.model)
    else:
        cause = f"stop reason: {reply.stop_reason or 'none, the stream ended early'}"
    return ModelError(f"The API gave no complete reply, with {tries} more tries ({cause}). Try again later.")


def _as_too_long(task: Task, conversation: Conversation, error: Exception) -> Reply:
    """The reply that stands for a refusal which a new conversation would mend. Any other is a `ModelError`."""
    for_an_older_picture = api_errors.is_about_a_picture(error) and PictureRoom(conversation).used
    if not (api_errors.is_too_long(error) or for_an_older_picture):
        raise api_errors.model_error(error, task.options.model) from error
    task.correct_window(api_errors.stated_window(error))
    return Reply("model_context_window_exceeded")


def _sizes(options: Options) -> list[int]:
    """The values of `max_tokens` to try. The API wants one above a manual thinking budget."""
    budget = options.thinking.get("budget_tokens", 0)
    return [size for size in _MAX_TOKENS if size > budget] or [budget + _MAX_TOKENS[0]]


def _may_fit_next_time(task: Task, reply: Reply, request: dict[str, Any]) -> bool:
    """The user's own `max_tokens` is never raised: under it, only a cut call is worth another try."""
    return not task.is_over_budget() and ("max_tokens" not in request or any(map(is_call, reply.content)))


def _build_request(conversation: Conversation, options: Options, tool_choice: Block) -> dict[str, Any]:
    """All but `max_tokens`. The cache keeps the prefix, which other tasks share, and the whole prompt."""
    given = dict(options.model_options or {})
    cache = given.pop("cache_control", {"type": "ephemeral"})
    mark = {"cache_control": cache} if cache else {}
    request = {
        "model": options.model,
        "system": [text_block(conversation.prefix.system) | mark],
        "messages": _marked(conversation, mark),
        **mark,
    }
    if conversation.prefix.tools:
        request["tools"] = conversation.prefix.tools
        if not options.parallel_calls and tool_choice["type"] != "none":
            tool_choice = tool_choice | {"disable_parallel_tool_use": True}
        if tool_choice != {"type": "auto"}:
            request["tool_choice"] = tool_choice
    if conversation.container:
        asked = given.pop("container", None)
        request["container"] = (
            asked | {"id": conversation.container} if isinstance(asked, dict) else conversation.container
        )
    return request | given


def _marked(conversation: Conversation, mark: Block) -> list[dict[str, Any]]:
    """The messages. After a round of many calls, the last prompt is out of the cache's sight unless marked."""
    messages, end = list(conversation.messages), conversation.counted
    if end and sum(len(message["content"]) for message in messages[end:]) >= _CACHE_LOOKBACK_BLOCKS:
        messages[end - 1] = with_mark(messages[end - 1], mark)
    return messages
