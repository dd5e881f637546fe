"""The tools over a database, and the caps on what a query returns."""

import os
from collections import Counter
from collections.abc import Iterable, Sequence
from typing import Any

from toolscript import Tool, ToolError, UsageError, tool
from toolscript.errors import import_extra
from toolscript_tools.sql.database import Database, Table
from toolscript_tools.sql.sqlite import SQLite

MAX_BYTES = 200_000_000


def sql_tools(
    database: str | os.PathLike[str], *, name: str = "sql", max_rows: int = 100_000, timeout: float = 30
) -> list[Tool]:
    """Return the read-only tools `<name>_query` and `<name>_tables`.

    `database` is a SQLite file or a SQLAlchemy URL for SQLite, PostgreSQL, MySQL or MariaDB. It raises
    `UsageError` for a database or an account that can't be held to reading.
    """
    if max_rows < 1 or timeout <= 0:
        raise UsageError(f"max_rows and timeout must be above zero, but are {max_rows} and {timeout}.")
    source = _open(os.fspath(database), timeout)

    def query(query: str, params: dict[str, Any] | None = None) -> list[dict[str, Any]]:
        with source.select(query, params or {}) as (columns, rows):
            return _collect(columns, rows, max_rows)

    def tables() -> list[Table]:
        return source.tables()

    query.__doc__ = (
        f"Run one SELECT on the read-only {source.dialect} database and return its rows. Write values as "
        f":name and pass them in `params`. More than {max_rows:,} rows is an error: aggregate or page."
    )
    tables.__doc__ = f"List the tables and views that {name}_query reads, with column types and foreign keys."
    query.__name__, tables.__name__ = f"{name}_query", f"{name}_tables"
    # The database stops a slow query itself, with an error that isn't worth a retry; this is the backstop.
    declare = tool(effect="read", timeout=timeout + 5, concurrency=8)
    return [declare(query), declare(tables)]


def _open(database: str, timeout: float) -> Database:
    if "://" not in database:
        return SQLite(database, timeout)
    import_extra("sqlalchemy", "sql")
    from toolscript_tools.sql.server import open_url

    return open_url(database, timeout)


def _collect(columns: Sequence[str], rows: Iterable[Sequence[Any]], max_rows: int) -> list[dict[str, Any]]:
    if repeated := [column for column, count in Counter(columns).items() if count > 1]:
        raise ToolError(f"More than one column is named {repeated[0]!r}. Tell them apart with AS.")
    collected: list[dict[str, Any]] = []
    size = 0
    for row in rows:
        size += sum(len(value) for value in row if isinstance(value, str | bytes))
        # A cut result would flow on into totals that look right, so there is none.
        if len(collected) == max_rows or size > MAX_BYTES:
            cap = f"{MAX_BYTES:,} bytes" if size > MAX_BYTES else f"{max_rows:,} rows"
            raise ToolError(
                f"The result is over the cap of {cap}. Aggregate in SQL, or page with ORDER BY, LIMIT and OFFSET."
            )
        collected.append(dict(zip(columns, row, strict=True)))
    return collected
