"""When a conversation is too full to go on, and how it is carried over as text."""

import json

from toolscript.agent.conversation import Block, Conversation, PictureRoom

_COMPACT_AT = 0.75
_WORTH_COMPACTING = 0.1
_BLOCK_CHARACTERS = 4000


def can_compact(conversation: Conversation) -> bool:
    return len(conversation.messages) > 1


def is_full(conversation: Conversation, window: int) -> bool:
    """Whether to compact before the next request. `window` is in tokens."""
    tokens = conversation.tokens()
    has_grown = tokens - conversation.opening_tokens > window * _WORTH_COMPACTING
    is_crowded = (tokens > window * _COMPACT_AT and has_grown) or PictureRoom(conversation).used > _COMPACT_AT
    return is_crowded and can_compact(conversation) and not conversation.is_mid_turn()


def transcript(conversation: Conversation, window: int, leave_out: str) -> str:
    """The history as text, in about a tenth of the window. It costs no request."""
    lines = [
        _shortened(f"{message['role']}: {text}", _BLOCK_CHARACTERS)
        for message in conversation.messages
        for block in message["content"]
        if (text := _as_text(block)) and text != leave_out
    ]
    return _shortened("\n".join(lines), window // 4)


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
