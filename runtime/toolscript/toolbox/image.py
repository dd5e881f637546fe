"""Pictures from tools, and any tool's result as the API's content blocks."""

import base64
import dataclasses
import json
from collections.abc import Mapping
from dataclasses import dataclass, field
from datetime import date, datetime, time, timedelta
from decimal import Decimal
from typing import Any
from uuid import UUID

from .describe.json_values import in_order, is_table, rows_of

MEDIA_TYPES = ("image/png", "image/jpeg", "image/gif", "image/webp")
# The least that any of the clouds takes.
LARGEST_BASE64 = 5 * 1024 * 1024
LONGEST_SIDE = 8000
# Blocks that the SDK's own tools return, with the keys that mark them as more than data.
BLOCK_KEYS = {
    "text": {"type", "text", "citations", "cache_control"},
    "image": {"type", "source", "cache_control"},
}

SCALARS = {date, datetime, time, timedelta, Decimal, UUID, complex}

Block = dict[str, Any]


@dataclass(frozen=True)
class Image:
    """A picture for the model. A tool returns one, or a list of text and pictures."""

    data: bytes = field(repr=False)
    media_type: str = "image/png"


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
        return [image_block(piece)]
    if is_block(piece):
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
    return [text_block(text), *map(image_block, images)]


def text_block(text: str) -> Block:
    return {"type": "text", "text": text.encode(errors="backslashreplace").decode()}


def image_block(image: Image) -> Block:
    data = base64.b64encode(image.data).decode()
    if image.media_type not in MEDIA_TYPES:
        return text_block(
            f"[A picture of type {image.media_type!r:.60}: only PNG, JPEG, GIF and WebP can be shown]"
        )
    if not 0 < len(data) <= LARGEST_BASE64 or longest_png_side(image.data) > LONGEST_SIDE:
        return text_block(
            "[A picture that is empty, or too large to show: the limits are 3.7 MB and 8,000 pixels]"
        )
    return {"type": "image", "source": {"type": "base64", "media_type": image.media_type, "data": data}}


def longest_png_side(data: bytes) -> int:
    """From the header of a PNG, which a screenshot of a whole page usually is; 0 for any other picture."""
    return max(int.from_bytes(data[16:20]), int.from_bytes(data[20:24])) if data[12:16] == b"IHDR" else 0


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
    from pydantic_core import to_jsonable_python

    from toolscript_guest.wire.values import decode, make_encoder

    if is_table(value):
        return rows_of(value if has_plain_index(value) else value.reset_index(allow_duplicates=True))
    if dataclasses.is_dataclass(value):
        return {each.name: getattr(value, each.name) for each in dataclasses.fields(value)}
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
