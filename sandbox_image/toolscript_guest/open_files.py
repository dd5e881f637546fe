"""Files that a program never closes. Python flushes them as it exits, and a worker doesn't exit."""

import builtins
import functools
import io
import weakref
from contextlib import suppress
from typing import Any


class Open:
    """Takes the place of `open`, and knows the files that it has opened."""

    def __init__(self) -> None:
        self._open = io.open
        self._files: set[weakref.ref[Any]] = set()
        functools.update_wrapper(self, io.open)
        builtins.open = io.open = self

    def __call__(self, *positional: Any, **keywords: Any) -> Any:
        file = self._open(*positional, **keywords)
        if file.writable():
            self._files.add(weakref.ref(file, self._files.discard))
        return file

    def flush_all(self) -> None:
        """Raises `OSError` if the disk is full."""
        for reference in self._files.copy():
            if (file := reference()) is not None:
                with suppress(ValueError):  # it is closed
                    file.flush()
