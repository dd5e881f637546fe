"""Functions that a program gives to `atexit`. A worker doesn't exit, so they run when the program ends."""

import atexit
import sys
from collections.abc import Callable
from typing import Any

from toolscript_guest import failures


class ExitFunctions:
    """Takes the place of `register` and `unregister`. Libraries outlive a program, so theirs don't run."""

    def __init__(self) -> None:
        self._waiting: list[tuple[Callable[..., Any], tuple[Any, ...], dict[str, Any]]] = []
        self._register, self._unregister = atexit.register, atexit.unregister
        vars(atexit).update(register=self.register, unregister=self.unregister)

    def register(self, function: Callable[..., Any], /, *positional: Any, **keywords: Any) -> Any:
        if not sys._getframe(1).f_code.co_filename.startswith(failures.PROGRAM_FILE):
            return self._register(function, *positional, **keywords)
        self._waiting.append((function, positional, keywords))
        return function

    def unregister(self, function: Callable[..., Any], /) -> None:
        self._unregister(function)
        self._waiting[:] = [each for each in self._waiting if each[0] != function]

    def run(self) -> None:
        """The last first, as in Python, where one that fails is reported and doesn't stop the others."""
        while self._waiting:
            function, positional, keywords = self._waiting.pop()
            try:
                function(*positional, **keywords)
            except (Exception, SystemExit) as error:
                print(f"Exception in an atexit function:\n{failures.describe(error)[2]}", file=sys.stderr)

    def forget(self) -> None:
        self._waiting.clear()
