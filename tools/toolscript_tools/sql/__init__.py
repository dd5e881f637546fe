"""Read-only SQL. The database refuses the writes: nothing here looks at a query's text."""

from toolscript_tools.sql.tools import sql_tools

__all__ = ["sql_tools"]
