"""Makes pandas' own `to_excel` as safe as `write_table`, from the moment a program imports pandas."""

import sys
from collections.abc import Sequence
from importlib.machinery import ModuleSpec, PathFinder, SourceFileLoader
from types import ModuleType


def install() -> None:
    """Arrange for text to stay text in `to_excel`. Imports nothing heavy."""
    if "pandas" in sys.modules:
        _guard()
    elif not any(isinstance(finder, _PandasFinder) for finder in sys.meta_path):
        sys.meta_path.insert(0, _PandasFinder())


def _guard() -> None:
    from toolscript_guest.tables.excel.to_excel import guard_excel_writers

    guard_excel_writers()


class _PandasFinder:
    def find_spec(
        self, name: str, path: Sequence[str] | None, target: ModuleType | None = None
    ) -> ModuleSpec | None:
        spec = PathFinder.find_spec(name, path) if name == "pandas" else None
        if spec and spec.origin:
            spec.loader = _GuardingLoader(name, spec.origin)
        return spec


class _GuardingLoader(SourceFileLoader):
    def exec_module(self, module: ModuleType) -> None:
        super().exec_module(module)
        _guard()
