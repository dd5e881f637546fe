"""The user's tools, rules and types, packed for workers that don't have the user's files."""

import dataclasses
import inspect
import io
import pickle
import site
import sys
import sysconfig
import typing
from collections.abc import Iterator
from contextlib import ExitStack, contextmanager, suppress
from pathlib import Path
from types import ModuleType
from typing import Any

from ray import cloudpickle

from toolscript.errors import UsageError
from toolscript.tools.tool import Tool

_OURS = ("toolscript", "toolscript_guest", "toolscript_tools")

Classes = dict[int, type]
"""The user's classes that were copied to workers, under their ids on the driver."""


def pack(value: Any, parts: dict[str, Any]) -> tuple[bytes, Classes]:
    """Pickle a value with the code of all that isn't installed. `parts` names its pieces, for errors."""
    with _own_modules_by_value():
        try:
            return _dumps(value)
        except Exception as error:
            what = next((what for what, part in parts.items() if not _can_travel(part)), "An option")
            raise UsageError(
                f"{what} can't be sent to Ray's workers: {error}. Open connections and locks inside the "
                'function, or install its module on every node, or use executor="local".'
            ) from error


def unpack(packed: bytes) -> tuple[Any, Classes]:
    reader = pickle.Unpickler(io.BytesIO(packed))
    return reader.load(), reader.load()


def dump_for_driver(value: Any, classes: Classes) -> bytes:
    """Copied classes go back as references: cloudpickle would overwrite each original with its copy."""
    numbers = {id(copy): number for number, copy in classes.items()}

    class Writer(cloudpickle.Pickler):  # type: ignore[misc]
        def persistent_id(self, value: Any) -> int | None:
            return numbers.get(id(value))

    with io.BytesIO() as file:
        Writer(file).dump(value)
        return file.getvalue()


def load_from_worker(data: bytes, classes: Classes) -> Any:
    class Reader(pickle.Unpickler):
        def persistent_load(self, number: int) -> type:
            return classes[number]

    return Reader(io.BytesIO(data)).load()


def description_of(tool: Tool) -> dict[str, Any]:
    """The keywords that make the same `Tool` around another function."""
    names = inspect.signature(Tool).parameters.keys() - {"function"}
    keywords = {name: getattr(tool, name) for name in names}
    return keywords | {"callers": None} if tool.callers == "both" and not tool.offered_directly else keywords


def _dumps(value: Any) -> tuple[bytes, Classes]:
    with io.BytesIO() as file, ExitStack() as undo:
        writer = _Pickler(file, undo)
        writer.dump(value)
        writer.dump(writer.classes)
        return file.getvalue(), writer.classes


def _can_travel(value: Any) -> bool:
    with suppress(Exception):
        return bool(_dumps(value))
    return False


class _Pickler(cloudpickle.Pickler):  # type: ignore[misc]
    """Annotations that are text name things in a module, which doesn't travel. So they travel as types."""

    def __init__(self, file: io.BytesIO, undo: ExitStack) -> None:
        super().__init__(file)
        self.classes: Classes = {}
        self._undo = undo
        self._by_value = {"__main__", *cloudpickle.cloudpickle.list_registry_pickle_by_value()}

    def reducer_override(self, value: Any) -> Any:
        if value is dataclasses.MISSING:  # A copy would give each field of a dataclass a default.
            return getattr, (dataclasses, "MISSING")
        if (inspect.isfunction(value) or inspect.isclass(value)) and value.__module__ in self._by_value:
            with suppress(NameError):  # An import for type checkers only, so no tool's schema needs it.
                self._resolve(value)
        reduced = super().reducer_override(value)
        if inspect.isclass(value) and reduced is not NotImplemented:
            self.classes[id(value)] = value
        return reduced

    def _resolve(self, value: Any) -> None:
        if not (written := inspect.get_annotations(value)):
            return
        hints = typing.get_type_hints(value, include_extras=True)
        self._set(value, "__annotations__", {name: hints[name] for name in written})
        for field in dataclasses.fields(value) if dataclasses.is_dataclass(value) else ():
            self._set(field, "type", hints[field.name])

    def _set(self, holder: Any, name: str, value: Any) -> None:
        self._undo.callback(setattr, holder, name, getattr(holder, name))
        setattr(holder, name, value)


@contextmanager
def _own_modules_by_value() -> Iterator[None]:
    installed = [sysconfig.get_path("stdlib"), *site.getsitepackages(), site.getusersitepackages()]
    folders = [Path(folder).resolve() for folder in installed]
    registered = cloudpickle.cloudpickle.list_registry_pickle_by_value()
    with ExitStack() as undo:
        for name, module in list(sys.modules.items()):
            if name not in registered and _is_own(name, module, folders):
                cloudpickle.register_pickle_by_value(module)
                undo.callback(cloudpickle.unregister_pickle_by_value, module)
        yield


def _is_own(name: str, module: object, installed: list[Path]) -> bool:
    if type(module) is not ModuleType or module.__name__ != name or name.partition(".")[0] in _OURS:
        return False
    file = vars(module).get("__file__") or ""
    if not file.endswith(".py") or "site-packages" in file:
        return False
    return not any(map(Path(file).resolve().is_relative_to, installed))
