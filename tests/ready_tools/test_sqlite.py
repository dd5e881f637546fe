import sqlite3
from contextlib import closing

import pytest

from tests.ready_tools.calling import caller
from toolscript import ToolError, UsageError
from toolscript_tools import sql_tools


@pytest.fixture
def shop(tmp_path):
    path = tmp_path / "shop 100%#1.db"
    with closing(sqlite3.connect(path)) as database:
        database.executescript("""
            CREATE TABLE people (id INTEGER PRIMARY KEY, name TEXT);
            CREATE TABLE "big orders" (person INTEGER REFERENCES people (id));
            CREATE VIRTUAL TABLE notes USING fts5(text);
            INSERT INTO people VALUES (1, 'Ada'), (2, 'O''Neil'), (3, 'delete');
            INSERT INTO notes VALUES ('green tea');
        """)
    return path


def test_values_are_bound(shop):
    call = caller(sql_tools(shop))
    query = "SELECT id FROM people WHERE name = :name"
    assert call("sql_query", query=query, params={"name": "O'Neil"}) == [{"id": 2}]
    assert call("sql_query", query=query, params={"name": "' OR ''='"}) == []


@pytest.mark.parametrize(
    "query",
    [
        "SELECT 3 AS n FROM people WHERE name = 'delete';",
        "WITH RECURSIVE c(n) AS (SELECT 1 UNION SELECT n + 1 FROM c WHERE n < 3) SELECT max(n) AS n FROM c",
        "SELECT value AS n FROM json_each('[3]')",
        "SELECT 3 AS n FROM notes WHERE notes MATCH 'tea'",
    ],
)
def test_any_reading_works(shop, query):
    assert caller(sql_tools(shop))("sql_query", query=query) == [{"n": 3}]


@pytest.mark.parametrize(
    "query",
    [
        "DELETE FROM people",
        "WITH x AS (SELECT 1) UPDATE people SET name = '' RETURNING id",
        "SELECT 1; DROP TABLE people",
        "CREATE TEMP TABLE t (a)",
        "UPDATE sqlite_master SET sql = ''",
        "ATTACH 'other.db' AS other",
        "VACUUM INTO 'copy.db'",
        "PRAGMA user_version = 5",
        "PRAGMA journal_mode = WAL",
    ],
)
def test_the_database_refuses_every_write(shop, query):
    before = shop.read_bytes()
    with pytest.raises(ToolError, match=r"read-only|one statement|may not be modified|not authorized"):
        caller(sql_tools(shop))("sql_query", query=query)
    assert shop.read_bytes() == before
    assert list(shop.parent.iterdir()) == [shop]


def test_tables_are_described(shop):
    tables = caller(sql_tools(shop, name="shop"))("shop_tables")
    assert tables[0] == {
        "name": "big orders",
        "columns": {"person": "INTEGER"},
        "references": {"person": "people.id"},
    }


def test_the_row_cap_says_so(shop):
    call = caller(sql_tools(shop, max_rows=2))
    assert len(call("sql_query", query="SELECT * FROM people LIMIT 2")) == 2
    with pytest.raises(ToolError, match="cap of 2 rows"):
        call("sql_query", query="SELECT * FROM people")


def test_no_column_is_lost_to_another_of_its_name(shop):
    with pytest.raises(ToolError, match="named 'id'"):
        caller(sql_tools(shop))("sql_query", query="SELECT a.id, b.id FROM people a, people b")


def test_an_endless_query_is_stopped(shop):
    endless = "WITH RECURSIVE c(n) AS (SELECT 1 UNION ALL SELECT n + 1 FROM c) SELECT count(*) FROM c"
    with pytest.raises(ToolError, match=r"stopped after 0\.2 s"):
        caller(sql_tools(shop, timeout=0.2))("sql_query", query=endless)


def test_a_sqlite_url_is_read_only_too(shop):
    call = caller(sql_tools(f"sqlite:///{shop.rename('shop.db')}"))
    assert call("sql_query", query="SELECT count(*) AS n FROM people") == [{"n": 3}]
    with pytest.raises(ToolError, match="read-only"):
        call("sql_query", query="DELETE FROM people")


@pytest.mark.parametrize(
    ("database", "message"),
    [
        ("missing.db", "can't be read"),
        ("mssql://", "can't make mssql refuse writes"),
        ("://", "not a database URL"),
    ],
)
def test_a_database_that_cannot_be_used_is_refused(tmp_path, database, message):
    with pytest.raises(UsageError, match=message):
        sql_tools(database)
    assert not list(tmp_path.iterdir())
