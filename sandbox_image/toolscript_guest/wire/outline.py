"""Measuring a message before any of it is built, in flat memory."""

import re
from contextlib import suppress
from functools import cache

from msgpack import OutOfData, StackError, Unpacker

from .decoding import Bytes
from .tags import WireValueError

MAX_DEPTH = 256
MAX_WEIGHT = 4_000_000
"""A unit of weight is a list or dict with up to 8 plain values, or 8 more: a row of 8 columns weighs 2."""

MSGPACK_DEPTH = 1024
CHUNK = 1 << 20
# Text, bytes and extensions of 256 bytes or more: the width of the length, and the bytes after it.
LONG = {0xDA: (2, 0), 0xDB: (4, 0), 0xC5: (2, 0), 0xC6: (4, 0), 0xC8: (2, 1), 0xC9: (4, 1)}


def check_outline(data: Bytes) -> None:
    """Refuse a message that is too heavy, too deep, or shorter than its headers claim."""
    if len(data) > MAX_WEIGHT and is_too_heavy(data):
        raise WireValueError(
            "A value has too many items: the limit is about a million rows of 15 columns. "
            "Send it in parts, or as a DataFrame."
        )
    # msgpack's depth limit is fixed, so the levels that aren't allowed are used up first.
    skipper = Unpacker(read_size=min(len(data), CHUNK) + MSGPACK_DEPTH, max_buffer_size=0)
    skipper.feed(b"\x91" * (MSGPACK_DEPTH - MAX_DEPTH))
    view = memoryview(data)
    try:
        for start in range(0, len(view), CHUNK):
            skipper.feed(view[start : start + CHUNK])
            with suppress(OutOfData):
                skipper.skip()
                return
    except StackError:
        raise WireValueError(f"A value is nested more than {MAX_DEPTH} deep.") from None
    raise WireValueError("A message is shorter than it claims.")


def is_too_heavy(data: Bytes) -> bool:
    match_unit, position = unit_pattern().match, 0
    for _ in range(MAX_WEIGHT):
        unit = match_unit(data, position)
        if unit and unit.end() > position:
            position = unit.end()
        elif position < len(data) and data[position] in LONG:
            width, extra = LONG[data[position]]
            start = position + 1 + width
            position = start + extra + int.from_bytes(data[position + 1 : start])
        else:
            return False  # The end, or a fault at which msgpack stops too.
    return position < len(data)


@cache
def unit_pattern() -> re.Pattern[bytes]:
    """One unit of weight. msgpack has no way to count items, and this is many times faster than a loop."""
    sized = "|".join(rf"\x{size:02x}.{{{size}}}" for size in range(256))
    short_text = "|".join(rf"\x{0xA0 + size:02x}.{{{size}}}" for size in range(32))
    plain = (
        r"[\x00-\x7f\xe0-\xff\xc0\xc2\xc3]|[\xcb\xcf\xd3].{8}|[\xcc\xd0].|[\xcd\xd1]..|[\xca\xce\xd2].{4}"
        rf"|{short_text}|[\xd9\xc4](?:{sized})"
    )
    extension = rf"\xd4..|\xd5...|\xd6.{{5}}|\xd7.{{9}}|\xd8.{{17}}|\xc7(?:{sized})."
    header = r"[\x80-\x9f]|[\xdc\xde]..|[\xdd\xdf].{4}"
    # An extension, such as a Decimal, takes the memory of two plain values.
    return re.compile(rf"(?:{header})?(?:(?:{plain})(?:{plain})?|{extension}){{0,4}}".encode(), re.DOTALL)
