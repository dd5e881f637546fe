from contextlib import suppress
from decimal import Decimal

import psycopg
import pytest

from tests.ready_tools.calling import caller
from tests.ready_tools.database_servers import postgresql
from toolscript import ToolError, UsageError
from toolscript_tools import sql_tools


@pytest.fixture(scope="module")
def url():
    """The account `owner` may change its tables, so only the tool's own restrictions hold it back."""
    with postgresql() as url:
        with psycopg.connect(url.format(user="admin")) as admin:
            admin.execute("""
                CREATE ROLE owner LOGIN;
                CREATE ROLE deputy LOGIN IN ROLE admin;
                GRANT ALL ON SCHEMA public TO owner;
                CREATE SEQUENCE numbers;
                CREATE ROLE counter LOGIN;
                GRANT ALL ON numbers TO counter;
                SET ROLE owner;
                CREATE TABLE people (id int PRIMARY KEY, name text);
                CREATE TABLE orders (person int REFERENCES people, total numeric(8, 2));
                INSERT INTO people VALUES (1, 'Ada'), (2, 'O''Neil');
                INSERT INTO orders VALUES (2, 9.90);
                CREATE FUNCTION wipe() RETURNS void LANGUAGE sql AS 'DELETE FROM orders';
            """)
        yield url


@pytest.fixture(scope="module")
def call(url):
    return caller(sql_tools(url.format(user="owner"), max_rows=100))


def test_rows_come_with_their_types(call):
    query = (
        "SELECT total, id::text FROM orders JOIN people ON id = person WHERE name = :name AND name LIKE 'O%';"
    )
    assert call("sql_query", query=query, params={"name": "O'Neil"}) == [
        {"total": Decimal("9.90"), "id": "2"}
    ]


def test_tables_are_described(call):
    assert call("sql_tables")[0] == {
        "name": "orders",
        "columns": {"person": "INTEGER", "total": "NUMERIC(8, 2)"},
        "references": {"person": "people.id"},
    }


@pytest.mark.parametrize(
    "query",
    [
        "DELETE FROM orders",
        "DROP TABLE orders",
        "COMMIT; DELETE FROM orders; COMMIT",
        "SELECT 1; COMMIT; DELETE FROM orders; COMMIT",
        "SET TRANSACTION READ WRITE",
        "WITH gone AS (DELETE FROM orders RETURNING *) SELECT * FROM gone",
        "SELECT * INTO copied FROM orders",
        "SELECT wipe()",
        "SELECT set_config('transaction_read_only', 'off', true), wipe()",
        "DO $$ BEGIN DELETE FROM orders; COMMIT; END $$",
    ],
)
def test_the_database_refuses_every_write(call, query):
    with pytest.raises(ToolError, match="PostgreSQL"):
        call("sql_query", query=query)
    assert call("sql_query", query="SELECT count(*) FROM orders") == [{"count": 1}]


def test_resetting_the_transactions_mode_changes_nothing(url, call):
    reset = "SELECT set_config('transaction_read_only', NULL, true)"
    with suppress(ToolError):
        call("sql_query", query=f"{reset}, wipe()")
    with pytest.raises((UsageError, ToolError), match=r"change sequences|cannot be reset"):
        caller(sql_tools(url.format(user="counter")))("sql_query", query=f"{reset}, setval('numbers', 9)")
    with psycopg.connect(url.format(user="admin")) as admin:
        assert admin.execute("SELECT count(*), max(last_value) FROM orders, numbers").fetchone() == (1, 1)


def test_a_huge_result_is_never_fetched(call):
    with pytest.raises(ToolError, match="cap of 100 rows"):
        call("sql_query", query="SELECT generate_series(1, 10000000000)")


def test_a_slow_query_is_stopped(url):
    with pytest.raises(ToolError, match="statement timeout"):
        caller(sql_tools(url.format(user="owner"), timeout=0.5))("sql_query", query="SELECT pg_sleep(60)")


@pytest.mark.parametrize("user", ["admin", "deputy"])
def test_a_superuser_is_refused(url, user):
    with pytest.raises(UsageError, match="CREATE ROLE"):
        sql_tools(url.format(user=user))


def test_a_failed_login_shows_no_password(url):
    with pytest.raises(UsageError, match="Can't connect") as raised:
        sql_tools(url.format(user="stranger:hunter2"))
    assert "hunter2" not in str(raised.value)
