"""Database servers, through SQLAlchemy. Each is held to reading in the way that it can enforce."""

import math
import re
from abc import ABC, abstractmethod
from collections.abc import Iterator, Mapping
from contextlib import contextmanager
from functools import cache
from typing import Any

from sqlalchemy import URL, Connection, Engine, NullPool, create_engine, inspect, make_url, text
from sqlalchemy.engine import ObjectKind
from sqlalchemy.exc import ArgumentError, DBAPIError, StatementError

from toolscript import ToolError, UsageError
from toolscript.errors import import_extra
from toolscript_tools.sql.database import Database, Selection, Table
from toolscript_tools.sql.sqlite import SQLite

_POSTGRESQL_POWERS = {
    "write the server's files as a superuser": "r.rolsuper",
    # Before version 16 a query can reset transaction_read_only. The rollback undoes all but a sequence's move.
    "change sequences": """current_setting('server_version_num')::int < 160000 AND EXISTS (
        SELECT FROM pg_sequence WHERE has_sequence_privilege(r.oid, seqrelid, 'USAGE, UPDATE'))""",
}


def open_url(address: str, timeout: float) -> Database:
    try:
        url = make_url(address)
    except (ArgumentError, ValueError):
        raise UsageError("That is not a database URL. Write postgresql://user:password@host/name.") from None
    match url.get_backend_name():
        case "sqlite":
            return SQLite(url.database or ":memory:", timeout)
        case "postgresql" | "postgres":
            import_extra("psycopg", "sql")
            return PostgreSQL(url.set(drivername="postgresql+psycopg"), timeout)
        case "mysql" | "mariadb":
            import_extra("pymysql", "sql")
            return MySQL(url.set(drivername="mysql+pymysql"), timeout)
    raise UsageError(
        f"sql_tools can't make {url.get_backend_name()} refuse writes, so it won't connect. "
        "It supports SQLite, PostgreSQL, MySQL and MariaDB."
    )


class Server(ABC):
    dialect: str

    def __init__(self, url: URL, timeout: float) -> None:
        self._url = url
        self._timeout = timeout
        try:
            with self._connect() as connection:
                self._check_account(connection)
        except (ConnectionError, ToolError) as error:
            raise UsageError(str(error)) from None

    @contextmanager
    def select(self, query: str, params: Mapping[str, Any]) -> Iterator[Selection]:
        options = {"stream_results": True}
        with (
            self._connect() as connection,
            connection.execute(text(query), params, execution_options=options) as result,
        ):
            yield (list(result.keys()), result) if result.returns_rows else ([], [])

    def tables(self) -> list[Table]:
        with self._connect() as connection:
            inspector = inspect(connection)
            columns = inspector.get_multi_columns(kind=ObjectKind.ANY)
            keys = inspector.get_multi_foreign_keys()
        return [
            Table(
                name=table[1],
                columns={column["name"]: str(column["type"]) for column in columns[table]},
                references={
                    ours: f"{key['referred_table']}.{theirs}"
                    for key in keys.get(table, [])
                    for ours, theirs in zip(key["constrained_columns"], key["referred_columns"], strict=True)
                },
            )
            for table in sorted(columns)
        ]

    @contextmanager
    def _connect(self) -> Iterator[Connection]:
        """Yield a new, restricted connection, whose transaction is never committed."""
        try:
            connection = _engine(self._url, math.ceil(self._timeout)).connect()
        except DBAPIError as error:
            raise ConnectionError(f"Can't connect to {self.dialect}: {error.orig}") from None
        try:
            with connection:
                self._restrict(connection)
                yield connection
        except StatementError as error:
            raise ToolError(f"{self.dialect} (read-only, one SELECT at a time) says: {error.orig}") from None

    @abstractmethod
    def _check_account(self, connection: Connection) -> None:
        """Raise `UsageError` if the account could write in spite of `_restrict`."""

    @abstractmethod
    def _restrict(self, connection: Connection) -> None: ...


class PostgreSQL(Server):
    """A streamed query is the body of a DECLARE CURSOR, which psycopg 3 sends as a prepared statement.

    So the server takes exactly one SELECT, and no COMMIT can end the read-only transaction around it.
    """

    dialect = "PostgreSQL"

    def _check_account(self, connection: Connection) -> None:
        for power, check in _POSTGRESQL_POWERS.items():
            if connection.scalar(
                text(f"SELECT bool_or({check}) FROM pg_roles r WHERE pg_has_role(r.oid, 'MEMBER')")
            ):
                raise UsageError(
                    f"This PostgreSQL role can {power}, even in a read-only transaction. Connect as another: "
                    "CREATE ROLE reader LOGIN PASSWORD '...' IN ROLE pg_read_all_data"
                )

    def _restrict(self, connection: Connection) -> None:
        connection.exec_driver_sql("SET TRANSACTION READ ONLY")
        connection.exec_driver_sql(f"SET LOCAL statement_timeout = {math.ceil(self._timeout * 1000)}")


class MySQL(Server):
    """A read-only transaction here still allows INTO OUTFILE and SET GLOBAL, so the grants must forbid them."""

    dialect = "MySQL"

    def _check_account(self, connection: Connection) -> None:
        for grant in connection.exec_driver_sql("SHOW GRANTS").scalars():
            reading = re.match(
                r"GRANT ((USAGE|SHOW VIEW|SHOW DATABASES|SELECT( \([^)]*\))?)(, )?)+ ON ", grant
            )
            if not reading or "WITH GRANT OPTION" in grant:
                raise UsageError(
                    "MySQL holds an account to reading only through its grants, and this one has more. "
                    "Connect as a user with nothing but: GRANT SELECT, SHOW VIEW ON name.* TO reader"
                )

    def _restrict(self, connection: Connection) -> None:
        connection.exec_driver_sql("SET SESSION TRANSACTION READ ONLY")
        if getattr(connection.dialect, "is_mariadb", False):
            connection.exec_driver_sql(f"SET max_statement_time = {self._timeout:f}")
        else:
            connection.exec_driver_sql(f"SET max_execution_time = {math.ceil(self._timeout * 1000)}")


@cache
def _engine(url: URL, connect_timeout: int) -> Engine:
    return create_engine(url, poolclass=NullPool, connect_args={"connect_timeout": connect_timeout})
