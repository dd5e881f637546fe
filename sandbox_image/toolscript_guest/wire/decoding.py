"""Turning msgpack's arrays, maps and extensions back into values."""

from collections.abc import Callable
from typing import Any

from .scalars import READERS
from .tags import Container

CONTAINERS = {container.value: container for container in Container}


def read_extension(code: int, data: bytes) -> Any:
    return CONTAINERS.get(code) or READERS[code](data)


def read_array(items: list[Any]) -> Any:
    if items and type(items[0]) is Container:
        return BUILDERS[items.pop(0)](items)
    return items


def hashable(key: Any) -> Any:
    """A frozen dataclass or model arrives as a dict, which can't be a key: there it is its fields' tuple."""
    if isinstance(key, dict):
        key = list(key.values())
    return tuple(map(hashable, key)) if isinstance(key, list | tuple) else key


def read_map(pairs: list[tuple[Any, Any]]) -> dict[Any, Any]:
    return {hashable(key): value for key, value in pairs}


def set_builder(kind: Callable[[list[Any]], Any]) -> Callable[[list[Any]], Any]:
    def build(members: list[Any]) -> Any:
        try:
            return kind(members)
        except TypeError:
            return members  # Frozen dataclasses and models arrive as dicts, which no set can hold.

    return build


def read_pandas(parts: list[Any]) -> Any:
    from .pandas_tables import read_table

    return read_table(*parts)


def read_polars(parts: list[Any]) -> Any:
    from .polars_tables import read_table

    return read_table(*parts)


BUILDERS: dict[Container, Callable[[list[Any]], Any]] = {
    Container.TUPLE: tuple,
    Container.SET: set_builder(set),
    Container.FROZENSET: set_builder(frozenset),
    Container.PANDAS: read_pandas,
    Container.POLARS: read_polars,
}
