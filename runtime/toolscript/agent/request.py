"""The parameters of one request."""

from typing import Any

from toolscript.agent.conversation import Block, Conversation, text_block
from toolscript.agent.options import Options

_CACHE_LOOKBACK_BLOCKS = 20


def build_request(conversation: Conversation, options: Options, tool_choice: Block) -> dict[str, Any]:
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
        messages[end - 1] = _with_mark(messages[end - 1], mark)
    return messages


def with_mark_on_last_block(request: dict[str, Any]) -> dict[str, Any]:
    """The same caching for Bedrock and Vertex, which refuse `cache_control` at the top of a request."""
    if "cache_control" not in request:
        return request
    request = dict(request)
    *earlier, last = request["messages"]
    request["messages"] = [*earlier, _with_mark(last, {"cache_control": request.pop("cache_control")})]
    return request


def _with_mark(message: dict[str, Any], mark: Block) -> dict[str, Any]:
    *blocks, last = message["content"]
    return message | {"content": [*blocks, last | mark]}
