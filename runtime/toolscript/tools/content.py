"""A tool's result as the API's content blocks."""

import base64
import binascii
import dataclasses
import json
from collections.abc import Mapping
from datetime import date, datetime, time, timedelta
from decimal import Decimal
from typing import Any
from uuid import UUID

from toolscript.tools.describe.json_values import fields_of_record, in_order, is_table, rows_of
from toolscript.tools.image import Image, fitted, image_block

# Blocks that the SDK's own tools return, with the keys that mark them as more than data.
BLOCK_KEYS = {
    "text": {"type", "text", "citations", "cache_control"},
    "image": {"type", "source", "cache_control"},
}

SCALARS = {date, datetime, time, timedelta, Decimal, UUID, complex}

Block = dict[str, Any]


def content_blocks(value: Any) -> list[Block]:
    """A tool's result as the content of a `tool_result`: text as it is, pictures, and all else as JSON."""
    pieces = value if is_content(value) else [value]
    return [block for piece in pieces for block in blocks_of(piece)] or [text_block('""')]


def is_content(value: Any) -> bool:
    """Whether this is a list of things to show, as opposed to data that happens to be a list."""
    if not isinstance(value, list | tuple):
        return False
    pieces = [each for each in value if not isinstance(each, str)]
    return bool(pieces) and all(isinstance(each, Image) or is_block(each) for each in pieces)


def is_block(value: Any) -> bool:
    match value:
        case {"type": "text", "text": str()} | {"type": "image", "source": {"type": "base64", "data": str()}}:
            return bool(value.keys() <= BLOCK_KEYS[value["type"]])
        case {"type": "browser_state", "tabs": list()} | {"type": "document", "source": {"data": str()}}:
            return True
    return False


def blocks_of(piece: Any) -> list[Block]:
    if isinstance(piece, Image):
        return [text_block(each) if isinstance(each, str) else image_block(each) for each in fitted(piece)]
    if is_block(piece):
        if piece["type"] == "image":
            return blocks_of(image_in(piece))
        if piece["type"] != "text":
            return [{key: value for key, value in piece.items() if key != "cache_control"}]
        piece = piece["text"]
    if isinstance(piece, str):
        return [text_block(piece)] if piece.strip() else []
    images: list[Image] = []
    try:
        text = json.dumps(as_data(piece, images), ensure_ascii=False, separators=(",", ":"))
    except (ValueError, TypeError, RecursionError) as error:
        return [text_block(f"The tool ran, but its result can't be shown: {error}")]
    return [text_block(text), *(block for image in images for block in blocks_of(image))]


def text_block(text: str) -> Block:
    return {"type": "text", "text": encodable(text)}


def image_in(block: Block) -> Image:
    try:
        return Image(base64.b64decode(block["source"]["data"].encode(errors="ignore")))
    except binascii.Error:
        return Image(b"")


def as_data(value: Any, images: list[Image]) -> Any:
    """What a program would receive, as JSON values. Pictures within it move to `images`."""
    if value is None or type(value) in (str, int, float, bool):
        return value
    if isinstance(value, Image):
        images.append(value)
        return f"[picture {len(images)}]"
    if isinstance(value, Mapping):
        result = {as_key(key): as_data(each, images) for key, each in value.items()}
        return result if len(result) == len(value) else as_data(list(value.items()), images)
    if isinstance(value, set | frozenset):
        return sorted((as_data(each, images) for each in value), key=in_order)
    if isinstance(value, list | tuple):
        return [as_data(each, images) for each in value]
    return as_data(simpler(value), images)


def as_key(key: Any) -> str:
    data = as_data(key, [])
    return data if isinstance(data, str) else json.dumps(data)


def simpler(value: Any) -> Any:
    """A value that JSON can't hold, one step nearer to JSON."""
    from pydantic_core import to_jsonable_python

    from toolscript_guest.wire.values import decode, make_encoder

    if is_table(value):
        return rows_of(value if has_plain_index(value) else value.reset_index(allow_duplicates=True))
    if dataclasses.is_dataclass(value):
        return fields_of_record(value)
    if isinstance(value, bytes):
        return {"base64": base64.b64encode(value).decode()}
    arrived = value if type(value) in SCALARS else decode(make_encoder()(value))
    return (
        to_jsonable_python(arrived) if type(arrived) in SCALARS or type(arrived) is type(value) else arrived
    )


def has_plain_index(table: Any) -> bool:
    """False where a pandas index holds data, such as the groups of a total."""
    index = getattr(table, "index", None)
    return index is None or (index.names == [None] and index.dtype.kind == "i")


def encodable(text: str) -> str:
    """The text with its lone surrogates spelt out, since no API or terminal takes them."""
    return text.encode(errors="backslashreplace").decode()
