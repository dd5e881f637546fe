"""Reads the kernel's figures."""

_PF_EXITING = 0x4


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
