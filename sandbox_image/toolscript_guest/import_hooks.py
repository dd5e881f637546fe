"""Running code around the import of a library, so that a worker never imports one only to adjust it."""

import sys
from collections import defaultdict
from collections.abc import Callable, Iterator, Sequence
from contextlib import AbstractContextManager, ExitStack, contextmanager
from importlib.machinery import ModuleSpec, PathFinder, SourceFileLoader
from types import ModuleType
from typing import Any

_hooks: defaultdict[str, list[Callable[[], AbstractContextManager[None]]]] = defaultdict(list)


def after_import(name: str, adjust: Callable[[Any], None]) -> None:
    """Call `adjust` with the module `name`: now if it is imported already, and else as soon as it is."""

    @contextmanager
    def afterwards() -> Iterator[None]:
        yield
        adjust(sys.modules[name])

    if name in sys.modules:
        adjust(sys.modules[name])
    else:
        around_import(name, afterwards)


def around_import(name: str, context: Callable[[], AbstractContextManager[None]]) -> None:
    """Have a later import of the module `name` run inside `context()`."""
    if not _hooks:
        sys.meta_path.insert(0, _Finder())
    _hooks[name].append(context)


class _Finder:
    def find_spec(
        self, name: str, path: Sequence[str] | None, target: ModuleType | None = None
    ) -> ModuleSpec | None:
        spec = PathFinder.find_spec(name, path) if name in _hooks else None
        if spec and spec.origin and isinstance(spec.loader, SourceFileLoader):
            spec.loader = _Loader(name, spec.origin)
        return spec


class _Loader(SourceFileLoader):
    def exec_module(self, module: ModuleType) -> None:
        with ExitStack() as stack:
            for context in _hooks[self.name]:
                stack.enter_context(context())
            super().exec_module(module)
