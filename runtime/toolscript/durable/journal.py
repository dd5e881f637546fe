"""A durable task's calls: recorded as they finish, and answered from the record after a crash.

Arguments are kept as they were given, so how calls are compared is no part of the stored format.
"""

import secrets
import sqlite3
from collections import Counter, defaultdict
from collections.abc import Iterator, Sequence
from contextlib import suppress
from typing import Any

from toolscript.dispatch.call import Call
from toolscript.dispatch.kept import KeptWrites, key_of
from toolscript.dispatch.tally import Calls, shorten
from toolscript.durable.store import Store
from toolscript.errors import JournalError, ToolError
from toolscript.events import ToolCalled
from toolscript.tools.catalog import Catalog
from toolscript_guest.wire import frames
from toolscript_guest.wire.values import ENCODE_ERRORS, decode, make_encoder

_CHUNK_BYTES = 1024 * 1024
_CUT_OFF = "The task was interrupted while it ran."
_UNSENDABLE = "This write was made, but its result could not be kept."


class Journal:
    """A write's intent is committed before it runs. Other calls are committed in chunks, by `flush`.

    `cut_short` counts the calls after the entry `counted_to`: those of a round that never got to its end.
    """

    def __init__(self, store: Store, counted_to: int) -> None:
        self.cut_short = Calls()
        self._counted_to = counted_to
        self.made: Counter[str] = Counter()
        """Calls by tool, of the runs before this one."""
        self.replayed_tools: set[str] = set()
        self._store = store
        self._encode = make_encoder()
        self._round = ""
        self._answered: list[str] = []
        self._intents: dict[Call, int] = {}
        self._chunks: defaultdict[str, list[bytes]] = defaultdict(list)
        self._chunk_bytes = 0
        # An unnamed database is a private file that goes with its process, so a million calls take no memory.
        self._replay = sqlite3.connect("", check_same_thread=False)
        self._replay.execute("CREATE TABLE calls (key BLOB, used INTEGER DEFAULT 0, value BLOB)")

    def load(self, catalog: Catalog, kept: KeptWrites) -> None:
        """Take up the calls of earlier runs. Blocks."""
        answered = {name for names in self._store.values("answered") for name in names}
        outcomes = dict(self._store.values("outcome"))
        for number, (round_name, name, given) in self._store.entries("intent"):
            outcome = outcomes.get(number)
            if outcome != [] and (call := _identify(catalog, name, given)):
                self.made[name] += 1
                kept.restore(name, *call, outcome, reusable=round_name not in answered)
                self._count(number, name, 1, unknown=call[1] if outcome is None else None)
        self._replay.executemany(
            "INSERT INTO calls (key, value) VALUES (?, ?)", self._reads(catalog, answered)
        )
        self._replay.execute("CREATE INDEX by_key ON calls (key, used)")
        self._replay.commit()

    def begin_round(self, caller: str) -> None:
        self._round = secrets.token_hex(6)
        if caller == "direct":
            self._answered.append(self._round)

    def as_given(self, positional: Sequence[Any], keywords: dict[str, Any]) -> bytes:
        """A new call's arguments, before the tool can change them. Raises if nothing can be recorded."""
        if self._store.failure is not None:
            raise ToolError("Not run: the task's journal can't be written.")
        return self._encode([list(positional), keywords] if positional else keywords)

    def recall(self, call: Call) -> bool:
        """Give a call that doesn't write its result from before the crash, once for each time it was made."""
        select = "SELECT rowid, value FROM calls WHERE key = ? AND used = 0 LIMIT 1"
        if (row := self._replay.execute(select, (call.key,)).fetchone()) is None:
            return False
        self._replay.execute("UPDATE calls SET used = 1 WHERE rowid = ?", row[:1])
        call.value = decode(row[1])
        return True

    def intend(self, call: Call) -> bool:
        """Commit that a write is about to run. If that fails, it must not."""
        if call not in self._intents:
            parts = [self._encode(self._round), self._encode(call.route.tool.name), call.given]
            try:
                self._intents[call] = self._store.add_encoded("intent", frames.array(parts), sync=True)
            except JournalError:
                return False
        return True

    def record(self, call: Call) -> None:
        """Note how a call has ended. An intent with no outcome is a write whose outcome is unknown."""
        if call.route.writes:
            if (number := self._intents.pop(call, None)) is not None and call.status != "unknown":
                self._record_write(number, call)
        elif call.status == "ok":
            try:
                data = self._encode(call.value)
            except ENCODE_ERRORS:
                return
            self.record_reads(call.route.tool.name, [call.given], [data])

    def record_reads(self, name: str, given: list[bytes], values: list[bytes]) -> None:
        for arguments, data in zip(given, values, strict=True):
            self._chunks[name] += (arguments, data)
            self._chunk_bytes += len(arguments) + len(data)
            if self._chunk_bytes > _CHUNK_BYTES:
                self.flush()

    def flush(self) -> None:
        with suppress(JournalError):  # The store remembers it: new calls fail, and the task ends with it.
            while self._chunks:
                name, items = self._chunks.popitem()
                parts = [self._encode(self._round), self._encode(name), frames.array(items)]
                self._store.add_encoded("reads", frames.array(parts))
        self._chunk_bytes = 0

    def end_round(self, *, clean: bool) -> None:
        """As with kept writes, a result is dropped once a clean program has used it."""
        if self._replay.in_transaction:
            if clean:
                self._replay.execute("DELETE FROM calls WHERE used")
            self._replay.commit() if clean else self._replay.rollback()

    def results_are_saved(self) -> None:
        """The stored history now has the results of the direct calls, so an equal one is meant to run."""
        if self._answered:
            self._store.add("answered", self._answered)
            self._answered = []

    def close(self) -> None:
        self._replay.close()

    def _count(self, number: int, name: str, calls: int, unknown: dict[str, Any] | None = None) -> None:
        if number > self._counted_to:
            log = [] if unknown is None else [ToolCalled(name, shorten(unknown), "unknown", _CUT_OFF, 0.0)]
            self.cut_short.add(Calls({name: calls}, {name: 1} if log else {}, log))

    def _record_write(self, number: int, call: Call) -> None:
        with suppress(JournalError):
            try:
                self._store.add("outcome", [number, [call.value] if call.status == "ok" else []])
            except ENCODE_ERRORS:
                self._store.add("outcome", [number, [_UNSENDABLE]])

    def _reads(self, catalog: Catalog, answered: set[str]) -> Iterator[tuple[bytes, bytes]]:
        for number, (round_name, name, items) in self._store.entries("reads"):
            self.made[name] += len(items) // 2
            self._count(number, name, len(items) // 2)
            if round_name not in answered:
                self.replayed_tools.add(name)
                for given, value in zip(items[::2], items[1::2], strict=True):
                    if call := _identify(catalog, name, given):
                        yield call[0], self._encode(value)


def _identify(catalog: Catalog, name: str, given: Any) -> tuple[bytes, dict[str, Any]] | None:
    """A stored call's key and validated arguments. None if it is invalid now, as an equal one would be."""
    positional, keywords = given if isinstance(given, list) else ((), given)
    try:
        tool = catalog.tools[name]
        arguments = tool.bind(positional, keywords) if positional else tool.validate(keywords)
        return key_of(tool, arguments), arguments
    except (ToolError, KeyError):
        return None
