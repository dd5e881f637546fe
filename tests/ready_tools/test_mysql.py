import pytest
from sqlalchemy import NullPool, create_engine

from tests.ready_tools.calling import caller
from tests.ready_tools.database_servers import mysql
from toolscript import ToolError, UsageError
from toolscript_tools import sql_tools

SETUP = """
    CREATE DATABASE shop; CREATE TABLE shop.people (id int, name varbinary(9));
    INSERT INTO shop.people VALUES (1, 'Ada'), (2, 'O''Neil');
    CREATE USER reader, writer; GRANT SELECT, SHOW VIEW ON shop.* TO reader, writer;
    GRANT INSERT ON shop.people TO writer
"""


@pytest.fixture(scope="module")
def url():
    with mysql() as url:
        with create_engine(url.format(user="root", name=""), poolclass=NullPool).begin() as root:
            for statement in SETUP.split(";"):
                root.exec_driver_sql(statement)
        yield url


def test_a_reader_reads_and_nothing_else(url):
    call = caller(sql_tools(url.format(user="reader", name="shop"), max_rows=1))
    for query in ["DELETE FROM people", "SELECT 1; DROP TABLE people", "SELECT 1 INTO OUTFILE 'made'"]:
        with pytest.raises(ToolError, match="MySQL"):
            call("sql_query", query=query)
    with pytest.raises(ToolError, match="cap of 1 rows"):
        call("sql_query", query="SELECT * FROM people")
    assert call("sql_query", query="SELECT id FROM people WHERE name = :n", params={"n": "O'Neil"}) == [
        {"id": 2}
    ]
    assert call("sql_tables") == [
        {"name": "people", "columns": {"id": "INTEGER", "name": "VARBINARY(9)"}, "references": {}}
    ]


@pytest.mark.parametrize("user", ["root", "writer"])
def test_an_account_that_could_write_is_refused(url, user):
    with pytest.raises(UsageError, match="GRANT SELECT"):
        sql_tools(url.format(user=user, name="shop"))
