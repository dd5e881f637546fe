"""Reading a process's figures from /proc and /sys."""

import os
from collections.abc import Iterator
from typing import NamedTuple

_PF_EXITING = 0x4
_DELETED = b" (deleted)\n"


class Mapping(NamedTuple):
    """`size` reaches from the start of the file to the end of the mapped part."""

    path: str
    inode: int
    size: int


def deleted_mappings(pid: int) -> Iterator[Mapping]:
    """A process's mappings of files that have no name. Shared memory is one of /dev/zero."""
    with open(f"/proc/{pid}/maps", "rb") as file:
        lines = [line.removesuffix(_DELETED) for line in file if line.endswith(_DELETED)]
    for span, _, offset, _, inode, path in (line.split(maxsplit=5) for line in lines):
        start, end = (int(address, 16) for address in span.split(b"-"))
        yield Mapping(os.fsdecode(path), int(inode), int(offset, 16) + end - start)


def read_counters(path: str) -> dict[str, int]:
    """The "name number" lines of a file under /proc or /sys."""
    with open(path, encoding="ascii", errors="replace", newline="\n") as file:
        rows = [line.split() for line in file]
    return {row[0].rstrip(":"): int(row[1]) for row in rows if len(row) > 1 and row[1].isdigit()}


def is_exiting(pid: int) -> bool:
    """True from before a process closes its sockets, which is some time before it can be waited for."""
    with open(f"/proc/{pid}/stat", "rb") as file:
        fields = file.read().rpartition(b")")[2].split()
    return fields[0] == b"Z" or bool(int(fields[6]) & _PF_EXITING)
