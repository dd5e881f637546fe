"""The values that msgpack lacks, as its extension types.

A scalar is an extension that holds its text or bytes. A container is an array whose first item is an empty
extension, so that one flat pass reads any message and no payload is ever parsed twice.
"""

import struct
from collections.abc import Callable
from datetime import date, datetime, time, timedelta, timezone, tzinfo
from decimal import Decimal
from enum import IntEnum
from functools import cache
from typing import TYPE_CHECKING, Any, TypeVar

from msgpack import ExtType

if TYPE_CHECKING:
    from uuid import UUID

Bytes = bytes | bytearray | memoryview
Zoned = TypeVar("Zoned", datetime, time)
COMPLEX = struct.Struct("<dd")
TIMEDELTA = struct.Struct("<iii")


class WireValueError(ValueError):
    """A value can't cross between the host and the sandbox."""


class Scalar(IntEnum):
    INTEGER = 1
    DECIMAL = 2
    COMPLEX = 3
    UUID = 4
    DATE = 5
    TIME = 6
    DATETIME = 7
    TIMEDELTA = 8

    def holding(self, data: bytes) -> ExtType:
        # Skips the constructor's checks, which cost more than the rest of the encoding.
        return tuple.__new__(ExtType, (self, data))


class Container(IntEnum):
    TUPLE = 32
    SET = 33
    FROZENSET = 34
    PANDAS = 35
    POLARS = 36


HEADS = {container: ExtType(container.value, b"") for container in Container}


@cache
def zone_names() -> frozenset[str]:
    from zoneinfo import available_timezones

    return frozenset(available_timezones() - {"localtime"})


def zone_name(zone: tzinfo | None) -> str:
    """The IANA name of a zoneinfo, pytz or dateutil zone, or "" if it has none."""
    if zone is None or type(zone) is timezone:
        return ""
    name = getattr(zone, "key", None) or getattr(zone, "zone", None) or getattr(zone, "_filename", "")
    name = str(name).rpartition("zoneinfo/")[2]
    return name if name in zone_names() else ""


def named_zone(name: str) -> tzinfo:
    from zoneinfo import ZoneInfo

    # A zone's name is a path, so the other end may only pick from the list.
    if name not in zone_names():
        raise WireValueError(f"The time zone {name[:60]!r} is unknown here. Convert the value to UTC.")
    return ZoneInfo(name)


def write_integer(value: int) -> ExtType:
    return Scalar.INTEGER.holding(value.to_bytes(value.bit_length() // 8 + 1, signed=True))


def write_decimal(value: Decimal) -> ExtType:
    return Scalar.DECIMAL.holding(Decimal.__str__(value).encode())


def write_complex(value: complex) -> ExtType:
    return Scalar.COMPLEX.holding(COMPLEX.pack(value.real, value.imag))


def write_uuid(value: "UUID") -> ExtType:
    return Scalar.UUID.holding(value.bytes)


def write_date(value: date) -> ExtType:
    return Scalar.DATE.holding(date.isoformat(value).encode())


def write_time(value: time) -> ExtType:
    return Scalar.TIME.holding(f"{time.isoformat(value)} {value.fold} {zone_name(value.tzinfo)}".encode())


def write_datetime(value: datetime) -> ExtType:
    text = f"{datetime.isoformat(value)} {value.fold} {zone_name(value.tzinfo)}"
    return Scalar.DATETIME.holding(text.encode())


def write_timedelta(value: timedelta) -> ExtType:
    return Scalar.TIMEDELTA.holding(TIMEDELTA.pack(value.days, value.seconds, value.microseconds))


def read_zoned(kind: type[Zoned], data: bytes) -> Zoned:
    text, fold, name = data.decode().split(" ", 2)
    written = kind.fromisoformat(text)
    if not name:
        return written if fold == "0" else written.replace(fold=1)
    # pytz marks a repeated hour by its offset alone, and two zone databases may differ: the instant wins.
    for candidate in (int(fold), 1):
        zoned = written.replace(tzinfo=named_zone(name), fold=candidate)
        if zoned.utcoffset() == written.utcoffset():
            return zoned
    return written


def read_uuid(data: bytes) -> "UUID":
    from uuid import UUID

    return UUID(bytes=data)


READERS: dict[int, Callable[[bytes], Any]] = {
    Scalar.INTEGER: lambda data: int.from_bytes(data, signed=True),
    Scalar.DECIMAL: lambda data: Decimal(data.decode()),
    Scalar.COMPLEX: lambda data: complex(*COMPLEX.unpack(data)),
    Scalar.UUID: read_uuid,
    Scalar.DATE: lambda data: date.fromisoformat(data.decode()),
    Scalar.TIME: lambda data: read_zoned(time, data),
    Scalar.DATETIME: lambda data: read_zoned(datetime, data),
    Scalar.TIMEDELTA: lambda data: timedelta(*TIMEDELTA.unpack(data)),
}
