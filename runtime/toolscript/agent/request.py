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
        request["container"] = conversation.container
    return request | given


def _marked(conversation: Conversation, mark: Block) -> list[dict[str, Any]]:
    """The messages. After a round of many calls, the last prompt is out of the cache's sight unless marked."""
    messages, end = list(conversation.messages), conversation.counted
    if end and sum(len(message["content"]) for message in messages[end:]) >= _CACHE_LOOKBACK_BLOCKS:
        *blocks, last = messages[end - 1]["content"]
        messages[end - 1] = messages[end - 1] | {"content": [*blocks, last | mark]}
    return messages
