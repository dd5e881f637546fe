"""A durable task's tool calls: recorded as they happen, and answered from the record after a crash.

Arguments are stored as they were given, so that how calls are compared can change between releases.
"""

import secrets
import sqlite3
import threading
from collections import Counter, defaultdict
from collections.abc import Callable, Iterator, Sequence
from contextlib import suppress
from typing import Any, Literal, NamedTuple

from toolscript.durable.store import Store
from toolscript.errors import JournalError, ToolError
from toolscript.tools.catalog import Catalog
from toolscript.tools.describe.identity import call_key
from toolscript.tools.tool import Tool
from toolscript_guest.wire import frames
from toolscript_guest.wire.values import make_encoder

_CHUNK_BYTES = 1024 * 1024
_LAST = 2**62

Ending = Literal["clean", "attempt", "resumed"]
"""How a round ended. With the last, all rounds so far became one attempt."""


class StoredWrite(NamedTuple):
    """`result` is encoded. It is empty if the write failed, and None if its outcome is unknown."""

    tool: Tool
    key: bytes
    arguments: dict[str, Any]
    again: bool
    result: bytes | None


class PendingCall(NamedTuple):
    """A call that waits for approval. `given` has its arguments: a dict, or the positional ones and that dict."""

    id: str
    tool: str
    given: Any
    again: bool


class Journal:
    """A write's intent is on disk before it runs, and its outcome right after. Reads are committed in chunks.

    `reported_to` is the last entry that the task's saved state has counted, or 0 if the task is new. The methods
    for writes may be called on any thread.
    """

    def __init__(self, store: Store, reported_to: int) -> None:
        self.is_new = not reported_to
        self.counts: Counter[str] = Counter()
        """The calls of earlier runs, by tool."""
        self.unreported: Counter[str] = Counter()
        """Those of them that were made in a round that never got to its end."""
        self.cut_off: list[tuple[str, dict[str, Any]]] = []
        """The tool and arguments of that round's writes whose outcome is unknown."""
        self._store = store
        self._reported_to = reported_to
        self._encode = make_encoder()
        self._lock = threading.RLock()
        self._round = ""
        self._direct_rounds: list[str] = []
        self._chunks: defaultdict[str, list[bytes]] = defaultdict(list)
        self._chunk_bytes = 0
        self._reuses: list[bytes] = []
        self._has_writes = False
        self._after_intent: Callable[[], None] = lambda: None
        self._replayed_tools: set[str] = set()
        self._idempotent_writes: set[bytes] = set()
        self._has_new_write = False
        self._entries_of_writes: dict[bytes, list[int]] = {}
        self._reused: Counter[bytes] = Counter()
        self._position = 0
        """The entry of the latest write that this round has retraced."""
        self._denials: dict[bytes, tuple[str, bytes]] = {}
        self._denied: set[bytes] = set()
        self._approved: set[bytes] = set()
        self._settled: set[str] = set()
        # An unnamed database is a private file that goes with its process, so a million reads take no memory.
        self._reads = sqlite3.connect("", check_same_thread=False)
        self._reads.execute(
            "CREATE TABLE reads (key BLOB, entry INTEGER, used INTEGER DEFAULT 0, value BLOB)"
        )
        self._reads.execute("CREATE INDEX by_key ON reads (key, used)")

    def close(self) -> None:
        self._reads.close()

    # Recording

    def begin_round(self, *, is_direct: bool) -> None:
        self._round = secrets.token_hex(6)
        self._reused.clear()
        self._position = self._position if is_direct else 0
        if is_direct:
            self._direct_rounds.append(self._round)

    def encode_arguments(self, positional: Sequence[Any], keywords: dict[str, Any]) -> bytes:
        """A new call's arguments, before the tool can change them. Raises `JournalError` if nothing can be stored."""
        if self._store.failure is not None:
            raise JournalError(str(self._store.failure))
        with self._lock:
            return self._encode([list(positional), keywords] if positional else keywords)

    def after_each_intent(self, callback: Callable[[], None]) -> None:
        """Have `callback` called before each write runs. If it raises, the write doesn't run."""
        self._after_intent = callback

    def record_intent(self, tool: Tool, key: bytes, given: bytes, again: bool, request_id: str | None) -> int:
        """Commit that a write is about to run, and return the entry's number. If this raises, it must not run."""
        with self._lock:
            self.flush()  # so that the order of the entries is that of the calls
            # A call that was approved after a pause counts as one from before it.
            if request_id is not None and tool.idempotent:
                self._approved.add(key)
                self._idempotent_writes.add(key)
            self._has_writes = True
            self._retrace(key)  # An idempotent write retraces its earlier self by running.
            self._has_new_write |= request_id is None and key not in self._idempotent_writes
            parts = [
                self._encode(self._round),
                self._encode(tool.name),
                given,
                *map(self._encode, (again, request_id)),
            ]
            number = self._store.add_encoded("intent", frames.array(parts), sync=True)
        try:
            self._after_intent()
        except Exception:
            self.record_outcome(number, None)
            raise
        return number

    def record_outcome(self, intent: int, result: bytes | None) -> None:
        """Commit a write's encoded result, or None if it failed. An intent with no outcome is unknown."""
        with self._lock, suppress(JournalError):  # The store remembers it, and the task ends with it.
            body = frames.array([self._encode(intent), frames.array([result] if result else [])])
            self._store.add_encoded("outcome", body)

    def record_reuse(self, key: bytes) -> None:
        """The round was given a saved write's result. That is committed before the next intent."""
        with self._lock:
            self._reuses.append(key)
            self._retrace(key)

    def record_ending(self, ending: Ending) -> None:
        """Commit how the round ended, so that a resume knows which writes were one program's."""
        with self._lock, suppress(JournalError):
            self.flush()
            if self._has_writes:
                self._store.add("ended", ending)

    def record_read(self, tool: str, given: bytes, result: bytes) -> None:
        with self._lock:
            self._chunks[tool] += given, result
            self._chunk_bytes += len(given) + len(result)
            if self._chunk_bytes > _CHUNK_BYTES:
                self.flush()

    def record_inherited(self, writes: list[list[Any]]) -> None:
        """Commit the writes that the agent's earlier tasks passed on to this one."""
        if writes:
            self._store.replace("inherited", writes)

    def record_passed_on(self, writes: list[list[Any]]) -> None:
        """Commit the writes that this task, which is done, passes on to the agent's next one."""
        self._store.replace("passed on", writes)

    def flush(self) -> None:
        with self._lock, suppress(JournalError):
            self._chunk_bytes = 0
            if self._reuses:
                reuses, self._reuses, self._has_writes = self._reuses, [], True
                self._store.add("reused", reuses)
            while self._chunks:
                name, items = self._chunks.popitem()
                parts = [self._encode(self._round), self._encode(name), frames.array(items)]
                self._store.add_encoded("reads", frames.array(parts))

    def end_round(self, *, clean: bool) -> None:
        """A replayed read is dropped once a clean program has used it."""
        if self._reads.in_transaction:
            if clean:
                self._reads.execute("DELETE FROM reads WHERE used")
                self._reads.commit()
            else:
                self._reads.rollback()

    def note_history_saved(self) -> None:
        """The stored history now has the results of the direct calls, so an equal read is meant to run."""
        if self._direct_rounds:
            self._store.add("answered", self._direct_rounds)
            self._direct_rounds = []

    # Approval that comes later

    def record_pending(self, request_id: str, tool: str, given: bytes, again: bool) -> None:
        """Store a call whose approval was put off."""
        with self._lock, suppress(JournalError):
            parts = [*map(self._encode, (request_id, tool)), given, self._encode(again)]
            self._store.add_encoded("pending", frames.array(parts))

    def record_settled(self, request_ids: list[str]) -> None:
        """Note that these calls wait no longer."""
        if request_ids:
            self._store.add("settled", request_ids)

    def note_denial(self, tool: str, key: bytes, given: bytes) -> None:
        self._denials[key] = tool, given

    def keep_denials(self) -> None:
        """Make the denials so far hold for the rest of the task, whose program will be run again after the pause."""
        with self._lock, suppress(JournalError):
            for key in self._denials.keys() - self._denied:
                tool, given = self._denials[key]
                self._denied.add(key)
                self._store.add_encoded("denied", frames.array([self._encode(tool), given]))

    def was_approved(self, key: bytes) -> bool:
        """Whether an idempotent write was approved after a pause. It runs again, and must not pause again."""
        return key in self._approved

    def was_denied(self, key: bytes) -> bool:
        return key in self._denied

    def pending(self) -> list[PendingCall]:
        """The calls that still wait, after `load`."""
        settled = self._settled.union(*self._store.values("settled"))
        return [PendingCall(*stored) for stored in self._store.values("pending") if stored[0] not in settled]

    # Resuming

    def inherited(self) -> list[list[Any]]:
        return [write for writes in self._store.values("inherited") for write in writes]

    def passed_on(self) -> list[list[Any]] | None:
        """None unless the task is done."""
        return next(iter(self._store.values("passed on")), None)

    def load(self, catalog: Catalog) -> Iterator[StoredWrite | bytes | Ending]:
        """Yield what earlier runs did, in order: each write, the key of each reuse, and how each round ended.

        It blocks, and makes their reads ready for `replay`. A read that came just before a write of unknown outcome
        is left out: the model will check with it.
        """
        answered = {name for names in self._store.values("answered") for name in names}
        outcomes = dict(self._store.values("outcome"))
        chunks_since_write: list[int] = []
        stale_chunks: list[int] = []
        unknown: set[tuple[str, str]] = set()
        unknown_in_round = None
        for number, kind, entry in self._store.entries("intent", "reads", "reused", "ended"):
            if kind in ("reused", "ended"):
                yield from entry if kind == "reused" else [entry]
                continue
            round_name, name, body, *flags = entry
            if (tool := catalog.tools.get(name)) is None:
                continue
            if kind == "intent":
                outcome = outcomes.get(number)
                self._settled.update(flags[1:])
                if tool.idempotent and any(flags[1:]) and (arguments := _validated(tool, body)) is not None:
                    self._approved.add(call_key(tool, arguments))
                if outcome != []:
                    stale_chunks += chunks_since_write if outcome is None else []
                    chunks_since_write, unknown_in_round = [], round_name if outcome is None else None
                # Format 1 has no flag, but there only `.again` could follow an unknown write.
                is_again = flags[0] if flags else (name, repr(body)) in unknown
                if outcome is None:
                    unknown.add((name, repr(body)))
                yield from self._stored_write(number, tool, body, outcome, again=is_again)
            elif tool.may_write:  # Format 1 recorded every tool with no declared effect as a read.
                for given, value in zip(body[::2], body[1::2], strict=True):
                    yield from self._stored_write(number, tool, given, [value], again=False)
            else:
                self._count(number, name, len(body) // 2)
                # Format 1 could store a read after the write that followed it.
                if round_name not in answered and round_name != unknown_in_round:
                    self._load_reads(number, tool, body)
                    chunks_since_write.append(number)
        for name, given in self._store.values("denied"):
            if name in catalog.tools and (arguments := _validated(catalog.tools[name], given)) is not None:
                self._denied.add(call_key(catalog.tools[name], arguments))
        if stale_chunks:
            self._reads.execute(f"DELETE FROM reads WHERE entry IN ({','.join(map(str, stale_chunks))})")
        self._reads.commit()

    def offer_for_replay(self, tool: str, key: bytes, result: bytes) -> None:
        """Add a read that was approved after a pause, for the program that will ask for it again."""
        self._replayed_tools.add(tool)
        self._reads.execute("INSERT INTO reads (key, entry, value) VALUES (?, ?, ?)", (key, _LAST, result))
        self._reads.commit()

    def stop_replay(self) -> None:
        self._has_new_write = True

    def has_reads_of(self, tool: str) -> bool:
        return tool in self._replayed_tools and not self._has_new_write

    def _retrace(self, key: bytes) -> None:
        """The round has got as far as this write of an earlier run."""
        if (entries := self._entries_of_writes.get(key)) and self._reused[key] < len(entries):
            self._position = max(self._position, entries[self._reused[key]])
            self._reused[key] += 1

    def replay(self, key: bytes) -> bytes | None:
        """A read's result from before the crash, once for each time it was made, until something new is written.

        If the read was made before a write that this round has retraced, it is out of date too.
        """
        select = "SELECT rowid, value FROM reads WHERE key = ? AND used = 0 AND entry > ? LIMIT 1"
        if (
            self._has_new_write
            or (row := self._reads.execute(select, (key, self._position)).fetchone()) is None
        ):
            return None
        self._reads.execute("UPDATE reads SET used = 1 WHERE rowid = ?", row[:1])
        return bytes(row[1])

    def _stored_write(
        self, number: int, tool: Tool, given: Any, outcome: list[Any] | None, *, again: bool
    ) -> Iterator[StoredWrite]:
        if (arguments := _validated(tool, given)) is None:
            return
        key, self._has_writes = call_key(tool, arguments), True
        if outcome != []:
            self._count(number, tool.name, 1)
        if outcome is None and number > self._reported_to:
            self.cut_off.append((tool.name, arguments))
        if outcome and self._replayed_tools:
            self._entries_of_writes.setdefault(key, []).append(number)
        if outcome and tool.idempotent:
            self._idempotent_writes.add(key)
        result = None if outcome is None else self._encode(outcome[0]) if outcome else b""
        yield StoredWrite(tool, key, arguments, again, result)

    def _load_reads(self, number: int, tool: Tool, items: list[Any]) -> None:
        self._replayed_tools.add(tool.name)
        rows = (
            (call_key(tool, arguments), number, self._encode(value))
            for given, value in zip(items[::2], items[1::2], strict=True)
            if (arguments := _validated(tool, given)) is not None
        )
        self._reads.executemany("INSERT INTO reads (key, entry, value) VALUES (?, ?, ?)", rows)

    def _count(self, number: int, tool: str, calls: int) -> None:
        self.counts[tool] += calls
        if number > self._reported_to:
            self.unreported[tool] += calls


def split_arguments(given: Any) -> tuple[Sequence[Any], dict[str, Any]]:
    """The positional and keyword arguments of a stored call."""
    return (given[0], given[1]) if isinstance(given, list) else ((), given)


def _validated(tool: Tool, given: Any) -> dict[str, Any] | None:
    """A stored call's arguments. None if they are invalid now, as those of an equal call would be."""
    positional, keywords = split_arguments(given)
    try:
        return tool.bind(positional, keywords) if positional else tool.validate(keywords)
    except ToolError:
        return None
