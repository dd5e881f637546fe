"""Turning msgpack's arrays, maps and extensions back into values."""

from collections.abc import Sequence
from typing import Any

from msgpack import unpackb

from toolscript_guest.wire.budget import ENTRY
from toolscript_guest.wire.extensions import READERS, Bytes, Container, WireValueError

CONTAINERS = {container.value: container for container in Container}


class Decoder:
    """Decodes what a trusted sender wrote. `UntrustedDecoder` overrides the `admit_` methods to set limits."""

    def admit_keys(self, keys: Sequence[Any]) -> None:
        """Called before these are put in a set or a dict."""

    def admit_column(self) -> None:
        """Called before a DataFrame's column or index is built."""

    def admit_memory(self, kept: int, passing: int = 0) -> None:
        """Called before building more than a copy of what was sent. `passing` bytes are soon free again."""

    def decode(self, data: Bytes) -> Any:
        try:
            return self.unpack(data, strict_map_key=False)
        except TypeError:
            return self.unpack(data, strict_map_key=False, object_pairs_hook=self.read_map)

    def unpack(self, data: Bytes, **options: Any) -> Any:
        return unpackb(
            data,
            ext_hook=self.read_extension,
            list_hook=self.read_array,
            unicode_errors="surrogatepass",
            timestamp=2,
            **options,
        )

    def read_extension(self, code: int, data: bytes) -> Any:
        return CONTAINERS.get(code) or READERS[code](data)

    def read_array(self, items: list[Any]) -> Any:
        if items and type(items[0]) is Container:
            return self.read_container(items.pop(0), items)
        return items

    def read_container(self, container: Container, items: list[Any]) -> Any:
        if container is Container.TUPLE:
            return tuple(items)
        if container is Container.PANDAS:
            from toolscript_guest.wire.pandas_frames import PandasReader

            return PandasReader(self).table(*items)
        if container is Container.POLARS:
            return self.read_polars(items)
        try:
            self.admit_keys(items)
            self.admit_memory(ENTRY * len(items))
            return set(items) if container is Container.SET else frozenset(items)
        except TypeError:
            return items  # Frozen dataclasses and models arrive as dicts, which no set can hold.

    def read_polars(self, columns: list[Any]) -> Any:
        try:
            from toolscript_guest.wire.polars_frames import PolarsReader
        except ImportError:
            raise WireValueError(
                "A polars DataFrame needs polars at both ends: pip install 'toolscript[data]', "
                "or send `frame.to_dicts()`."
            ) from None
        return PolarsReader(self).table(columns)

    def read_map(self, pairs: list[tuple[Any, Any]]) -> dict[Any, Any]:
        try:
            self.admit_keys([key for key, _ in pairs])
            return dict(pairs)
        except TypeError:
            pairs = [(hashable(key), value) for key, value in pairs]
        self.admit_keys([key for key, _ in pairs])
        return dict(pairs)


def hashable(key: Any) -> Any:
    """A frozen dataclass or model arrives as a dict, which can't be a key: there it is its fields' tuple."""
    kind = type(key)
    if kind is dict:
        return hashable(list(key.values()))
    return tuple(map(hashable, key)) if kind is list or kind is tuple else key
