"""What the SQL tools need of a database."""

from collections.abc import Iterable, Mapping, Sequence
from contextlib import AbstractContextManager
from typing import Any, Protocol

from typing_extensions import TypedDict

Selection = tuple[Sequence[str], Iterable[Sequence[Any]]]
"""The names of the columns, and the rows, fetched as they are read."""


class Table(TypedDict):
    name: str
    columns: dict[str, str]
    references: dict[str, str]


class Database(Protocol):
    """Each call has a connection of its own, so no query can change what a later one may do."""

    dialect: str

    def select(self, query: str, params: Mapping[str, Any]) -> AbstractContextManager[Selection]: ...

    def tables(self) -> list[Table]: ...
