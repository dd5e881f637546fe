"""Many rows of a `.map` on the back of one call, for a tool that answers at once. It saves half their time."""

import threading
from collections.abc import Callable
from time import perf_counter
from types import CoroutineType
from typing import TYPE_CHECKING, Any, NamedTuple

if TYPE_CHECKING:
    from toolscript.toolbox.call import Call

_LONGEST = 0.002


class Skipped(Exception):
    """The call was withdrawn before it began."""


class Rows(NamedTuple):
    """Each row's validated arguments, and what the journal, if there is one, keeps of them."""

    arguments: list[dict[str, Any]]
    given: list[bytes]

    def part(self, start: int, end: int | None = None) -> "Rows":
        return Rows(self.arguments[start:end], self.given[start:end])


class Stride:
    """Runs rows back to back, up to the last, or the first that fails, may have failed or takes a while.

    The call that carries it then becomes that row's own call, so timeouts, retries and failures are handled where
    they always are. `unrolled` gets that call, the rows before it with their values, and the rows after it.
    """

    def __init__(
        self, call: "Call", rows: Rows, unrolled: Callable[["Call", Rows, list[Any], Rows], None]
    ) -> None:
        self._call = call
        self._rows = rows
        self._last = len(rows.arguments) - 1
        self._unrolled = unrolled
        self._values: list[Any] = []
        self._halted = False
        self._done = 0
        self._counting = threading.Lock()

    def run(self, function: Callable[..., Any]) -> Any:
        ends = perf_counter() + _LONGEST
        for row in self._rows.arguments:
            if not self._goes_on(value := function(**row), ends):
                break
        return value

    async def arun(self, function: Callable[..., Any]) -> Any:
        ends = perf_counter() + _LONGEST
        for row in self._rows.arguments:
            if not self._goes_on(value := await function(**row), ends):
                break
        return value

    def unroll(self) -> None:
        """On the loop, at the stride's end, or while it waits for one row."""
        # `_halted` is set before the values are counted, and a thread does the reverse, so no row runs twice.
        with self._counting:
            self._halted = True
            done = self._done = len(self._values)
        call, rows = self._call, self._rows
        call.stride, call.arguments, call.given = None, rows.arguments[done], rows.given[done]
        call.tag += done
        call.duration /= done + 1 if call.duration < 2 * _LONGEST else 1
        self._unrolled(call, rows.part(0, done), self._values[:done], rows.part(done + 1))

    def _goes_on(self, value: Any, ends: float) -> bool:
        is_odd = isinstance(value, dict) and ("error" in value or "is_error" in value)
        if is_odd or type(value) is CoroutineType or len(self._values) == self._last or perf_counter() > ends:
            return False
        self._values.append(value)
        if self._halted:
            with self._counting:  # The call is now this row's or, if its value was counted, the next one's.
                return len(self._values) == self._done
        if self._call.group.stopped:
            raise Skipped
        return True
