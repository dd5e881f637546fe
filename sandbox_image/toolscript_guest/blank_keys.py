"""pandas silently leaves a row out of every group if its key is blank. Here that gets a note, or stops a job."""

from collections.abc import Iterable
from typing import Any

from toolscript_guest.notes import SeriousNote, note

_seen: set[str] = set()
_allowed: set[str] | None = None


class JobStopped(BaseException):
    """The job's figures would be wrong. An `except Exception` in the job doesn't catch this."""


def watch(pandas: Any) -> None:
    """Adjust the two classes that `groupby`, `pivot_table`, `crosstab` and `resample` go through."""
    grouper = pandas.core.groupby.grouper
    codes_of, make_bins = grouper.Grouping.codes.fget, grouper.ops.BinGrouper.__init__

    def codes(grouping: Any) -> Any:
        found = codes_of(grouping)
        if len(found) and found.min() < 0:
            _report(grouping.name)
        return found

    def make_checked_bins(periods: Any, *arguments: Any, **keywords: Any) -> None:
        make_bins(periods, *arguments, **keywords)
        if periods.binlabels.hasnans:
            _report(periods.binlabels.name)

    grouper.Grouping.codes, grouper.ops.BinGrouper.__init__ = property(codes), make_checked_bins


def seen() -> list[str]:
    """The names of the keys that have been blank in this process."""
    return sorted(_seen)


def allow_only(names: Iterable[str]) -> None:
    """From now on, stop a program in which any other key is blank."""
    global _allowed
    _allowed = set(names)


def _report(key: object) -> None:
    name = "key" if key is None else str(key)[:80]
    text = f"Grouping left out the rows whose {name!r} is blank."
    if _allowed is not None and name not in _allowed:
        raise JobStopped(f"{text} The job was checked on files that had none. Fill them in.")
    _seen.add(name)
    note(SeriousNote(f"{text} To keep them, fill it in or group with dropna=False."))
