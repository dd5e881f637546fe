"""The values that msgpack lacks, as its extension types.

A scalar is an extension that holds its text or bytes. A container is an array whose first item is an empty
extension, so that one flat pass reads any message and no payload is ever parsed twice.
"""

from enum import IntEnum

from msgpack import ExtType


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
