"""A `run_dir` on disk: a lock, and a SQLite journal of entries that each have a kind and a checksum."""

import os
import sqlite3
import threading
import zlib
from collections.abc import Iterator
from contextlib import closing, contextmanager, suppress
from pathlib import Path
from typing import Any

from toolscript.errors import JournalError
from toolscript_guest.wire.values import decode, make_encoder

FORMAT = 2
JOURNAL = "journal.sqlite3"
PROGRAMS = "programs"

_APPLICATION = int.from_bytes(b"tlsc")
_SCHEMA = f"""
BEGIN;
CREATE TABLE entries (id INTEGER PRIMARY KEY, kind TEXT NOT NULL, body BLOB NOT NULL, crc INTEGER NOT NULL);
CREATE INDEX by_kind ON entries (kind);
PRAGMA application_id = {_APPLICATION};
PRAGMA user_version = {FORMAT};
COMMIT;
"""


class Store:
    """An open journal, for any thread. All its faults are `JournalError`, and after one it takes no more.

    Bodies are msgpack, with the wire's extensions for values. Only its owner can read what it makes.
    """

    def __init__(self, folder: str | os.PathLike[str], *, read_only: bool = False) -> None:
        self.folder = Path(folder).expanduser().absolute()
        self.failure: JournalError | None = None
        self._connections: list[sqlite3.Connection] = []
        self._mutex = threading.RLock()
        self._encode = make_encoder()
        try:
            with self._guarded():
                if not read_only:
                    self._lock()
                    self._create()
                self._open()
        except BaseException:
            self.close()
            raise

    def add(self, kind: str, value: Any, *, sync: bool = False) -> int:
        """Commit an entry, and return its id. It survives a kill, and with `sync` also a power cut."""
        with self._guarded():
            return self.add_encoded(kind, self._encode(value), sync=sync)

    def add_encoded(self, kind: str, body: bytes, *, sync: bool = False) -> int:
        with self._guarded():
            self._upgrade()
            if sync:
                self._db.execute("PRAGMA synchronous = FULL")
            insert = "INSERT INTO entries (kind, body, crc) VALUES (?, ?, ?)"
            number = self._db.execute(insert, (kind, body, zlib.crc32(body))).lastrowid
            if sync:
                self._db.execute("PRAGMA synchronous = NORMAL")
            return number or 0

    def replace(self, kind: str, value: Any) -> int:
        """Make this the one entry of its kind, and return its id."""
        with self._guarded():
            number = self.add(kind, value)
            self._db.execute("DELETE FROM entries WHERE kind = ? AND id < ?", (kind, number))
            return number

    def remove(self, *kinds: str) -> None:
        """Delete every entry of these kinds."""
        with self._guarded():
            self._db.execute(f"DELETE FROM entries WHERE kind IN ({','.join('?' * len(kinds))})", kinds)

    def entries(self, *kinds: str) -> Iterator[tuple[int, str, Any]]:
        """The id, kind and value of each entry of these kinds, oldest first."""
        select = f"SELECT id, kind, body, crc FROM entries WHERE kind IN ({','.join('?' * len(kinds))}) ORDER BY id"
        with self._guarded(), closing(self._db.execute(select, kinds)) as rows:
            for number, kind, body, crc in rows:
                if not isinstance(body, bytes) or zlib.crc32(body) != crc:
                    raise self._damaged(f"entry {number} fails its checksum")
                yield number, kind, decode(body)

    def values(self, kind: str) -> list[Any]:
        return [value for _, _, value in self.entries(kind)]

    def write_program(self, number: int, code: str) -> None:
        with self._guarded():
            (self.folder / PROGRAMS).mkdir(0o700, exist_ok=True)
            path = self.folder / PROGRAMS / f"{number:03}.py"
            path.touch(0o600)
            path.write_text(code, encoding="utf-8", errors="backslashreplace")

    def close(self) -> None:
        with self._mutex:
            self.failure = self.failure or JournalError(f"The journal in {self.folder} is closed.")
            while self._connections:
                with suppress(sqlite3.Error):
                    self._connections.pop().close()

    def _lock(self) -> None:
        """SQLite's own lock, on an empty file: it works on every platform, and goes with its process."""
        self.folder.mkdir(0o700, parents=True, exist_ok=True)
        try:
            self._connect("lock", timeout=0, create=True).execute("BEGIN EXCLUSIVE")
        except sqlite3.OperationalError as error:
            if error.sqlite_errorcode != sqlite3.SQLITE_BUSY:
                raise
            raise JournalError(
                f"The run_dir {self.folder} is in use by another task. Wait for it, or use another folder."
            ) from None

    def _create(self) -> None:
        """Built aside and then renamed, so that a journal with no tables always means damage."""
        if (self.folder / JOURNAL).exists():
            return
        if any((self.folder / name).exists() for name in (f"{PROGRAMS}/001.py", f"{JOURNAL}-wal")):
            raise self._damaged(f"{JOURNAL} is gone")
        (self.folder / "new").unlink(missing_ok=True)
        new = self._connect("new", create=True)
        new.execute("PRAGMA journal_mode = OFF")
        new.executescript(_SCHEMA)
        new.execute("PRAGMA journal_mode = WAL")
        self._connections.pop().close()
        (self.folder / "new").replace(self.folder / JOURNAL)

    def _open(self) -> None:
        if not (self.folder / JOURNAL).is_file():
            raise JournalError(f"{self.folder} is not a run_dir: it has no {JOURNAL}.")
        self._db = self._connect(JOURNAL)
        application, version = (self._pragma(name) for name in ("application_id", "user_version"))
        if application != _APPLICATION:
            raise self._damaged(f"{JOURNAL} is empty, or is another program's")
        if version > FORMAT:
            raise JournalError(
                f"The run_dir {self.folder} has format {version}, from a newer toolscript; this one reads "
                f"up to {FORMAT}. Run: pip install --upgrade toolscript"
            )
        if (verdict := self._pragma("integrity_check(1)")) != "ok":
            raise self._damaged(verdict)
        self._db.execute("PRAGMA synchronous = NORMAL")
        self._version = version

    def _upgrade(self) -> None:
        """Before the first new entry. Each entry of format 1 is one of format 2 as well, so only the number changes."""
        if self._version < FORMAT:
            self._db.execute(f"PRAGMA user_version = {FORMAT}")
            self._version = FORMAT

    def _connect(self, name: str, *, timeout: float = 10, create: bool = False) -> sqlite3.Connection:
        # Closing any descriptor of a file drops the process's locks on it, so one that exists isn't touched.
        if create and not (self.folder / name).exists():
            (self.folder / name).touch(0o600)
        db = sqlite3.connect(
            self.folder / name, timeout=timeout, isolation_level=None, check_same_thread=False
        )
        self._connections.append(db)
        return db

    def _pragma(self, name: str) -> Any:
        return self._db.execute(f"PRAGMA {name}").fetchone()[0]

    @contextmanager
    def _guarded(self) -> Iterator[None]:
        with self._mutex:
            if self.failure is not None:
                raise self.failure
            try:
                yield
            except (OSError, sqlite3.OperationalError) as error:
                self.failure = JournalError(
                    f"The run_dir {self.folder} can't be written: {error}. Free some disk space, or mend its "
                    "permissions, and make the same call again: it resumes from what was saved."
                )
                raise self.failure from error
            except sqlite3.DatabaseError as error:
                raise self._damaged(str(error)) from error

    def _damaged(self, how: str) -> JournalError:
        self.failure = JournalError(
            f"The journal in {self.folder} is damaged ({how}), and was left as it is. Restore it from a backup. "
            "Or start again in a new run_dir, after checking which writes were already made."
        )
        return self.failure
