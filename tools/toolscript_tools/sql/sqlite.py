"""A SQLite file, through the standard library."""

import sqlite3
import time
from collections.abc import Iterator, Mapping
from contextlib import closing, contextmanager
from pathlib import Path
from typing import Any

from toolscript import ToolError, UsageError
from toolscript_tools.sql.database import Selection, Table

MAX_VALUE_BYTES = 100_000_000
_READING = {sqlite3.SQLITE_SELECT, sqlite3.SQLITE_READ, sqlite3.SQLITE_FUNCTION, sqlite3.SQLITE_RECURSIVE}
_DESCRIBING = {"table_info", "table_xinfo", "table_list", "foreign_key_list", "index_list", "index_info"}


class SQLite:
    dialect = "SQLite"

    def __init__(self, path: str, timeout: float) -> None:
        self._uri = f"{Path(path).expanduser().resolve().as_uri()}?mode=ro"
        self._timeout = timeout
        try:
            self._rows("SELECT count(*) FROM sqlite_master")
        except ToolError as error:
            raise UsageError(f"{path} can't be read as a SQLite database. {error}") from None

    @contextmanager
    def select(self, query: str, params: Mapping[str, Any]) -> Iterator[Selection]:
        deadline = time.monotonic() + self._timeout
        try:
            with closing(sqlite3.connect(self._uri, uri=True, isolation_level=None)) as connection:
                connection.setlimit(sqlite3.SQLITE_LIMIT_LENGTH, MAX_VALUE_BYTES)
                connection.set_authorizer(_authorize)
                connection.set_progress_handler(lambda: time.monotonic() > deadline, 10_000)
                cursor = connection.execute(query, params)
                yield [column[0] for column in cursor.description or ()], cursor
        except sqlite3.Error as error:
            raise self._explain(error) from None

    def tables(self) -> list[Table]:
        names = self._rows(
            "SELECT name FROM sqlite_master WHERE type IN ('table', 'view') AND name NOT GLOB 'sqlite_*'"
        )
        return [self._table(name) for (name,) in sorted(names)]

    def _table(self, name: str) -> Table:
        columns = self._rows("SELECT name, type FROM pragma_table_xinfo(:name) WHERE hidden != 1", name=name)
        keys = self._rows(
            """SELECT "from", "table" || coalesce('.' || "to", '') FROM pragma_foreign_key_list(:name)""",
            name=name,
        )
        return Table(name=name, columns=dict(columns), references=dict(keys))

    def _rows(self, query: str, **params: str) -> list[Any]:
        with self.select(query, params) as (_, rows):
            return list(rows)

    def _explain(self, error: sqlite3.Error) -> ToolError:
        match getattr(error, "sqlite_errorname", None):
            case "SQLITE_AUTH" | "SQLITE_READONLY":
                return ToolError("The database is read-only. Send one SELECT.")
            case "SQLITE_INTERRUPT":
                return ToolError(f"The query was stopped after {self._timeout:g} s. Make it cheaper.")
            case "SQLITE_BUSY":
                return ToolError("Another program has locked the database.", retry_after=1)
        return ToolError(f"SQLite says: {error}")


def _authorize(action: int, subject: str | None, *_: str | None) -> int:
    """Opening the file read-only is not enough: ATTACH and VACUUM INTO reach other files."""
    allowed = (
        action in _READING
        or (action == sqlite3.SQLITE_PRAGMA and (subject or "").lower() in {*_DESCRIBING, "data_version"})
        # SQLite asks this as it sets up json_each and other virtual tables. The file's mode stops a real one.
        or (action == sqlite3.SQLITE_UPDATE and subject == "sqlite_master")
    )
    return sqlite3.SQLITE_OK if allowed else sqlite3.SQLITE_DENY
