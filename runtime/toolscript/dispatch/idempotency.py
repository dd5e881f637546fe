"""The log of a task's writes, which keeps a retry from making one twice or dropping one in silence.

An *attempt* is a program that failed or was stopped, or in which a write didn't succeed. The model usually runs
it again, edited. A program's nth equal call matches the nth in the log, attempts' writes first:

- A write of an attempt gives its saved result, unless it is *in doubt*: something may have undone it.
- A write that is in doubt, or that a clean program made, is refused as already done.
- An undeclared tool that returned a value may be a plain function, so a clean program's call of it runs again.
- While the outcome of an equal write is unknown, a call is refused.
"""

import re
import tempfile
from collections import Counter, deque
from collections.abc import Callable, Hashable, Iterable, Iterator
from contextlib import suppress
from typing import IO, Any, Literal, NamedTuple

from toolscript.tools.describe.identity import fingerprint
from toolscript.tools.describe.json_values import fields_of_record
from toolscript.tools.tool import Tool
from toolscript_guest.wire.values import make_encoder

_NONE = make_encoder()(None)
_SPACE = re.compile(r"\s")
_LARGE_RESULT = 1024
_LARGE_RESULTS_IN_MEMORY = 16 * 1024 * 1024


class _Broad(NamedTuple):
    """The subject of a write that may touch anything, such as an SQL statement."""

    subject: Hashable


_NO_ARGUMENTS = _Broad(())


class _Spilled(NamedTuple):
    """Where a large result is kept. The file has no name, and goes with its last result."""

    file: IO[bytes]
    offset: int
    size: int


class Write:
    """One call of a tool that may write. `subject` stands for its first argument, and `order` for when it was made."""

    __slots__ = ("again", "in_doubt", "key", "order", "program", "result", "subject", "tool")

    def __init__(self, tool: str, key: bytes, subject: Hashable, order: int, again: bool) -> None:
        self.tool = tool
        self.key = key
        self.subject = subject
        self.order = order
        self.again = again
        self.in_doubt = False
        self.program: _Program | None = None
        self.result: bytes | _Spilled = b""

    def saved_result(self) -> bytes:
        if isinstance(self.result, bytes):
            return self.result
        self.result.file.seek(self.result.offset)
        return self.result.file.read(self.result.size)


class Match(NamedTuple):
    """What to do with a call that is equal to the logged `write`."""

    verdict: Literal["reuse", "in_doubt", "done", "run_again"]
    write: Write


class _Precedence:
    """Writes that were asked for already, which undo an earlier write that is asked for only now."""

    def __init__(self) -> None:
        self._by_subject: dict[Hashable, int] = {}
        self._sweeping: dict[str, int] = {}
        """By tool, the latest write that may undo any other: one that is destructive, or has no arguments."""

    def add(self, subject: Hashable, order: int) -> None:
        self._by_subject[subject] = max(order, self._by_subject.get(subject, 0))

    def add_if_sweeping(self, write: Write, tool: Tool) -> None:
        if write.subject == _NO_ARGUMENTS or tool.effect == "destructive":
            self._sweeping[write.tool] = max(write.order, self._sweeping.get(write.tool, 0))

    def update(self, other: "_Precedence", subjects: Callable[[], set[Hashable]]) -> None:
        for subject in other._by_subject.keys() & subjects() if other._by_subject else ():
            self.add(subject, other._by_subject[subject])
        for tool, order in other._sweeping.items():
            self._sweeping[tool] = max(order, self._sweeping.get(tool, 0))

    def came_after(self, write: Write) -> bool:
        sweeping = [order for tool, order in self._sweeping.items() if tool != write.tool]
        return max([self._by_subject.get(write.subject, 0), *sweeping]) > write.order


class _Program:
    """The owner of the writes that one program made or reused last. Once it is an attempt, it tracks what ran since."""

    def __init__(self) -> None:
        self.is_attempt = False
        self.writes: list[Write] = []
        self.failed: dict[bytes, int] = {}
        """The order of each write that failed, by key."""
        self.ended = self.seen = 0
        """How many of the task's writes had finished when it ended, and how many it has taken into account."""
        self._subjects: set[Hashable] | None = None
        self._tools_since: set[str] = set()
        self._subjects_since: set[tuple[str, Hashable]] = set()
        self.asked_since = _Precedence()
        self.ran = _Precedence()
        """Its own writes that may undo any other."""

    def become_attempt(self, finished_writes: int) -> None:
        self.is_attempt, self.seen = True, finished_writes

    def own(self, write: Write) -> None:
        write.program = self
        self.writes.append(write)

    def owned(self) -> list[Write]:
        return [write for write in self.writes if write.program is self]

    def subjects(self) -> set[Hashable]:
        """Those of an attempt's writes. What happens to any other is no concern of its."""
        if self._subjects is None:
            self._subjects = {write.subject for write in self.writes}
        return self._subjects

    def see(self, writes: list[Write]) -> None:
        """Take into account writes that really ran after this attempt."""
        self.seen += len(writes)
        for write in writes:
            if write.key in self.failed:
                # A retry takes the place of the write that failed, so it matters only if it came after.
                self.asked_since.add(write.subject, self.failed[write.key])
            else:
                self._tools_since.add(write.tool)
                if isinstance(write.subject, _Broad):
                    self._subjects_since.add((write.tool, _NO_ARGUMENTS))
                elif write.subject in self.subjects():
                    self._subjects_since.add((write.tool, write.subject))

    def may_be_undone(self, write: Write) -> bool:
        """Two writes clash, unless they are calls of one tool whose first arguments differ and hold no space."""
        if write.in_doubt or self.asked_since.came_after(write):
            return True
        if not self._tools_since:
            return False
        return (
            self._tools_since != {write.tool}
            or isinstance(write.subject, _Broad)
            or (write.tool, write.subject) in self._subjects_since
            or (write.tool, _NO_ARGUMENTS) in self._subjects_since
        )


class WriteLog:
    """A task's writes, and those that earlier tasks passed on.

    With `remembers`, a clean program's writes are forgotten that many programs later. Only `mark_unknown` and
    `blocks` may be called off the event loop.
    """

    def __init__(self, remembers: int | None = None) -> None:
        self._remembers = remembers
        self._saved: dict[bytes, list[Write]] = {}
        self._unindexed: list[Write] = []
        """Writes that are not in `_saved` yet. Many are never looked up, so they wait until one is."""
        self._unknown: dict[bytes, Write] = {}
        self._doubted: dict[bytes, Write] = {}
        self._programs: deque[_Program] = deque()
        self._attempts: list[_Program] = []
        self._finished: list[Write] = []
        """Writes that really ran, in the order of finishing, less the first `_dropped`."""
        self._dropped = 0
        self._order = self._remembered = 0
        self._made: Counter[str] = Counter()
        self._returned_none: set[str] = set()
        self.begin_program()

    # One program

    def begin_program(self) -> None:
        self._current = _Program()
        self._new: list[Write] = []
        self._unclaimed: dict[bytes, deque[Write]] = {}
        self._asked = _Precedence()
        self._refused: dict[bytes, tuple[Match, int]] = {}
        self._spill: IO[bytes] | None = None
        self._has_new_writes = False
        self._turn = 0
        self.note_results_heard()

    def note_results_heard(self) -> None:
        """The calls that follow were made knowing all results so far. Calls made together don't doubt each other."""
        self._heard = self._dropped + len(self._finished)
        self._turn += 1

    def new_write(self, tool: Tool, key: bytes, arguments: dict[str, Any], again: bool) -> Write:
        self._order += 1
        first = arguments.get(tool.first_parameter, _NO_ARGUMENTS)
        subject = first if type(first) is int else _subject(first, arguments)
        return Write(tool.name, key, subject, self._order, again)

    def match(self, write: Write, tool: Tool) -> Match | None:
        """Find the logged write that a new one repeats, if there is one."""
        if self._unindexed:
            self._index()
        match = self._match(write, tool) if write.key in self._saved and not tool.idempotent else None
        if match is None or match.verdict == "run_again":
            self._has_new_writes = True
            if self._attempts:
                self._asked.add_if_sweeping(write, tool)
        return match

    def blocks(self, write: Write) -> bool:
        """Whether an equal write's outcome is unknown. `.again` passes, but is stopped once by its like."""
        if (unknown := self._unknown.get(write.key)) is None or unknown is write:
            return False
        if write.again:
            was_again, unknown.again = unknown.again, False
            return was_again
        return True

    def mark_unknown(self, write: Write) -> None:
        self._unknown[write.key] = write

    def mark_abandoned(self, write: Write) -> None:
        """The caller no longer waits for a running write. Until it ends, equal calls are refused."""
        self._unknown.setdefault(write.key, write)

    def record_made(self, write: Write, result: bytes, tool: Tool) -> None:
        self._finished.append(write)
        self._current.ran.add_if_sweeping(write, tool)
        self._made[write.tool] += 1
        if result == _NONE:
            self._returned_none.add(write.tool)
        if self._unknown and (write.again or self._unknown.get(write.key) is write):
            self._unknown.pop(write.key, None)
        if write.again and (doubted := self._doubted.pop(write.key, None)) and _is_of_an_attempt(doubted):
            doubted.program = None  # This write takes its place.
            self._keep_owned(write.key)
        if not tool.idempotent:
            write.result = result if len(result) < _LARGE_RESULT else self._spilled(result)
            self._current.own(write)
            self._new.append(write)

    def record_unknown(self, write: Write, tool: Tool) -> None:
        self._finished.append(write)
        self._current.ran.add_if_sweeping(write, tool)
        if not tool.idempotent:
            self.mark_unknown(write)

    def record_not_made(self, write: Write) -> None:
        self._current.failed.setdefault(write.key, write.order)
        if self._unknown.get(write.key) is write:
            del self._unknown[write.key]

    def offer_again(self, writes: Iterable[Write]) -> None:
        """The program never got these results, as when a `.map` fails. So its own retry may reuse them."""
        attempt = _Program()
        attempt.failed = self._current.failed
        self._unindexed += self._new
        self._new = []
        self._index()
        for write in writes:
            if write.program is self._current:
                unclaimed = self._unclaimed_for(write.key)
                attempt.own(write)
                unclaimed.append(write)
        self._add_attempt(attempt)

    def end_program(self, *, clean: bool) -> None:
        program = self._current
        program.ended = self._dropped + len(self._finished)
        self._programs.append(program)
        self._unindexed += self._new
        for attempt in self._attempts:  # for those of their writes that this program didn't ask for
            attempt.asked_since.update(self._asked, attempt.subjects)
        if not clean:
            self._add_attempt(program)
        if self._remembers is not None and len(self._programs) > self._remembers:
            self._forget(self._programs.popleft())
        self.begin_program()

    # From task to task

    def end_task(self, *, done: bool) -> None:
        """Forget the writes of a finished task's clean programs. A task that didn't finish is one attempt."""
        if done:
            self._note_doubts()
            while self._programs:
                self._forget(self._programs.popleft())
        else:
            self.join_programs()
        self._made = Counter(write.tool for attempt in self._attempts for write in attempt.owned())

    def join_programs(self) -> None:
        """Make one attempt of the task's programs. A write that a later one may have undone stays in doubt."""
        self._note_doubts()
        whole, end = _Program(), len(self._finished)
        touched: set[Hashable] = set()  # by later programs: subjects, and the tools that made a broad write
        undone: dict[bytes, bool] = {}  # by key: of equal writes, the latest speaks for all
        while self._programs:
            program = self._programs.pop()
            whole.failed = program.failed | whole.failed
            later = self._finished[(start := max(program.ended - self._dropped, 0)) : end]
            touched.update(write.subject for write in later)
            touched.update(write.tool for write in later if isinstance(write.subject, _Broad))
            end = start
            for write in program.owned():
                is_touched = not program.is_attempt and (write.subject in touched or write.tool in touched)
                write.in_doubt |= undone.setdefault(write.key, is_touched) or whole.ran.came_after(write)
                whole.own(write)
            whole.ran.update(program.ran, set)
        self._add_attempt(whole)

    def passed_on(self) -> Iterator[list[Any]]:
        """The attempts' writes and the unknown ones, as data for `take_over`."""
        saved = [write for attempt in self._attempts for write in attempt.owned()]
        for write in sorted([*saved, *self._unknown.values()], key=lambda write: write.order):
            is_broad = isinstance(write.subject, _Broad)
            subject = write.subject.subject if isinstance(write.subject, _Broad) else write.subject
            yield [
                write.tool,
                write.key,
                subject,
                is_broad,
                write.again,
                write.saved_result(),
                write.in_doubt,
            ]

    def take_over(self, stored: list[Any]) -> tuple[Write, bytes]:
        """Rebuild a write from `passed_on`, with its result, which is empty if its outcome is unknown."""
        tool, key, subject, is_broad, again, result, in_doubt = stored
        self._order += 1
        write = Write(tool, key, _Broad(subject) if is_broad else subject, self._order, again)
        write.in_doubt = in_doubt
        return write, result

    # From a journal

    def begin_restoring(self) -> None:
        """This process may still remember the run that stopped. The journal's writes take the place of those."""
        self._index()
        self._remembered = self._order

    def restore(self, write: Write, tool: Tool, result: bytes | None) -> None:
        """Log a write that ran earlier. `result` is empty if it failed, and None if its outcome is unknown."""
        self._has_new_writes = True
        if result is None:
            self.record_unknown(write, tool)
        elif not result:
            self.record_not_made(write)
        else:
            if (copies := self._saved.get(write.key)) and copies[0].order <= self._remembered:
                copies[0].program = None
                self._made[write.tool] -= 1
                self._keep_owned(write.key)
            self.record_made(write, result, tool)

    def restore_reuse(self, key: bytes) -> None:
        """Log that an earlier program was given the saved result of a write."""
        self._index()
        if key in self._saved and (unclaimed := self._unclaimed_for(key)):
            self._order += 1
            self._reuse(unclaimed.popleft(), self._order)

    # What others are told

    def counts_as_declared(self, tool: Tool) -> bool:
        """Whether the tool is declared to write, or exists for its effect, as it returns nothing."""
        if tool.writes or tool.returns_nothing is not None:
            return tool.writes or bool(tool.returns_nothing)
        return tool.name in self._returned_none

    def reusable(self) -> int:
        """The number of attempts' writes."""
        return sum(len(attempt.owned()) for attempt in self._attempts)

    def describe(self) -> str:
        """The writes so far, for a model that didn't see them: tools and counts. Arguments are data."""
        unknown = Counter(write.tool for write in self._unknown.values())
        return "\n".join(
            f"{tool}: {self._made[tool]:,} made"
            + (f", {unknown[tool]:,} with outcome unknown" if unknown[tool] else "")
            for tool in self._made + unknown
        )

    # Matching

    def _match(self, write: Write, tool: Tool) -> Match | None:
        if (saved := self._claim(write)) is None:
            # Or a loop that retries on any ToolError would get past the refusal.
            refusal, turn = self._refused.get(write.key, (None, self._turn))
            return refusal if turn != self._turn and not write.again else None
        match = Match(self._verdict(saved, tool), saved)
        if match.verdict == "reuse":
            self._asked.add_if_sweeping(saved, tool)
            self._reuse(saved, write.order)
        elif match.verdict != "run_again":
            self._refused[write.key] = match, self._turn
            if match.verdict == "in_doubt":
                self._doubted[write.key] = saved
            saved.again &= not write.again  # The model has been told, so its next `.again` runs.
        return match

    def _index(self) -> None:
        for write in self._unindexed:
            self._saved.setdefault(write.key, []).append(write)
        self._unindexed = []

    def _unclaimed_for(self, key: bytes) -> deque[Write]:
        if key not in self._unclaimed:
            earlier = [write for write in self._saved[key] if write.program is not self._current]
            earlier.sort(key=lambda write: (not _is_of_an_attempt(write), write.order))
            self._unclaimed[key] = deque(earlier)
        return self._unclaimed[key]

    def _claim(self, write: Write) -> Write | None:
        unclaimed = self._unclaimed_for(write.key)
        for saved in unclaimed:
            if not write.again or (saved.again and _is_of_an_attempt(saved)):
                unclaimed.remove(saved)
                return saved
        return None

    def _verdict(self, saved: Write, tool: Tool) -> Literal["reuse", "in_doubt", "done", "run_again"]:
        attempt = saved.program
        if attempt is None or not attempt.is_attempt:
            is_for_its_effect = saved.result == _NONE and tool.returns_nothing is not False
            return "done" if tool.writes or is_for_its_effect else "run_again"
        self._catch_up(attempt, self._heard)
        return "in_doubt" if self._asked.came_after(saved) or attempt.may_be_undone(saved) else "reuse"

    def _reuse(self, saved: Write, now: int) -> None:
        self._asked.add(saved.subject, saved.order)
        if self._has_new_writes:  # If this program fails too, its retry will ask in this order.
            saved.order = now
        self._current.own(saved)

    def _note_doubts(self) -> None:
        """Make each doubt last, before the writes leave the attempts that know of it."""
        for attempt in self._attempts:
            self._catch_up(attempt, self._dropped + len(self._finished))
            for write in attempt.owned():
                write.in_doubt = attempt.may_be_undone(write)

    def _catch_up(self, attempt: _Program, count: int) -> None:
        if count > attempt.seen:
            attempt.see(self._finished[attempt.seen - self._dropped : count - self._dropped])

    # Keeping and forgetting

    def _add_attempt(self, program: _Program) -> None:
        program.become_attempt(self._dropped + len(self._finished))
        if program.writes:
            self._attempts.append(program)

    def _forget(self, program: _Program) -> None:
        """Drop a clean program's writes. The attempts first learn what they need of all that has run."""
        if not program.is_attempt:
            writes = program.owned()
            for write in writes:
                write.program = None
            if writes:
                self._unindexed = [write for write in self._unindexed if write.program is not None]
            for key in {write.key for write in writes} & self._saved.keys():
                self._keep_owned(key)
        if self._finished:
            self._attempts = [a for a in self._attempts if any(write.program is a for write in a.writes)]
            for attempt in self._attempts:
                self._catch_up(attempt, self._dropped + len(self._finished))
            self._dropped += len(self._finished)
            self._finished = []

    def _keep_owned(self, key: bytes) -> None:
        self._saved[key] = [write for write in self._saved[key] if write.program is not None]
        if not self._saved[key]:
            del self._saved[key]

    def _spilled(self, result: bytes) -> bytes | _Spilled:
        with suppress(OSError):  # With no room on the disk, it stays in memory.
            self._spill = self._spill or _Spool(_LARGE_RESULTS_IN_MEMORY)
            offset = self._spill.seek(0, 2)
            self._spill.write(result)
            self._spill.flush()
            return _Spilled(self._spill, offset, len(result))
        return result


class _Spool(tempfile.SpooledTemporaryFile[bytes]):
    def __del__(self) -> None:
        with suppress(OSError):
            self.close()


def _is_of_an_attempt(write: Write) -> bool:
    return write.program is not None and write.program.is_attempt


def _subject(first: Any, arguments: dict[str, Any]) -> Hashable:
    if not arguments:
        return _NO_ARGUMENTS
    if first is _NO_ARGUMENTS:
        first = next(iter(arguments.values()))
    subject: Hashable = fingerprint(first)
    return _Broad(subject) if _holds_a_space(first) else subject


def _holds_a_space(value: Any) -> bool:
    if isinstance(value, str):
        return _SPACE.search(value) is not None
    if isinstance(value, list | tuple | set | frozenset):
        return any(map(_holds_a_space, value))
    fields = value if isinstance(value, dict) else fields_of_record(value)
    return fields is not None and any(map(_holds_a_space, fields.values()))
