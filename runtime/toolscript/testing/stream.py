"""A message as server-sent events."""

import json
from collections.abc import Iterator
from typing import Any

from toolscript.testing.request import Block

PIECE_CHARACTERS = 64


def frames(message: dict[str, Any], fault: str | None) -> Iterator[bytes]:
    """The stream of a message. Raises `ConnectionResetError` where the fault is "drop"."""
    for event in _events(message, fault):
        yield f"event: {event['type']}\ndata: {json.dumps(event)}\n\n".encode()
    if fault == "drop":
        raise ConnectionResetError("The script dropped the connection.")


def _events(message: dict[str, Any], fault: str | None) -> Iterator[Block]:
    ending = {key: message[key] for key in ("stop_reason", "stop_sequence", "container")}
    usage = message["usage"]
    start = {**message, **dict.fromkeys(ending), "content": [], "usage": usage | {"output_tokens": 1}}
    yield {"type": "message_start", "message": start}
    yield {"type": "ping"}
    for index, block in enumerate(message["content"]):
        is_last = index == len(message["content"]) - 1
        out_of_tokens = message["stop_reason"] == "max_tokens" and block["type"] == "tool_use"
        empty, deltas = _split(block, halved=is_last and (bool(fault) or out_of_tokens))
        yield {"type": "content_block_start", "index": index, "content_block": empty}
        yield from ({"type": "content_block_delta", "index": index, "delta": delta} for delta in deltas)
        if not (is_last and fault):
            yield {"type": "content_block_stop", "index": index}
    if fault == "error":
        yield {"type": "error", "error": {"type": "overloaded_error", "message": "Overloaded"}}
    elif not fault:
        yield {"type": "message_delta", "delta": ending, "usage": {"output_tokens": usage["output_tokens"]}}
        yield {"type": "message_stop"}


def _split(block: Block, halved: bool) -> tuple[Block, list[Block]]:
    """A block as it starts, and the deltas that fill it."""
    match block["type"]:
        case "text":
            pieces = _pieces(block["text"], halved)
            return block | {"text": ""}, [{"type": "text_delta", "text": piece} for piece in pieces]
        case "tool_use" | "server_tool_use":
            pieces = _pieces(json.dumps(block["input"]), halved)
            return block | {"input": {}}, [{"type": "input_json_delta", "partial_json": p} for p in pieces]
        case "thinking":
            return block | {"signature": ""}, [{"type": "signature_delta", "signature": block["signature"]}]
    return block, []


def _pieces(text: str, halved: bool) -> list[str]:
    text = text[: len(text) // 2] if halved else text
    return [text[start : start + PIECE_CHARACTERS] for start in range(0, len(text), PIECE_CHARACTERS)]
