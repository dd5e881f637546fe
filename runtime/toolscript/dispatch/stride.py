"""Many rows of a `.map` on the back of one call, for a tool that answers at once. It saves half their time."""

import threading
from collections.abc import Callable
from time import perf_counter
from typing import TYPE_CHECKING, Any, NamedTuple

from toolscript_guest.wire.values import ENCODE_ERRORS, make_encoder

if TYPE_CHECKING:
    from toolscript.dispatch.call import Call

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
    """Runs rows back to back, up to the last, or the first that may have failed, is slow or is `large`.

    The call that carries it then becomes that row's own call, so timeouts, retries and failures are handled where
    they always are. `unrolled` gets that call, the rows before it with their values, and the rows after it.
    Each value is encoded at once, as the next row may change it.
    """

    def __init__(
        self,
        call: "Call",
        rows: Rows,
        large: int,
        unrolled: Callable[["Call", Rows, list[bytes], Rows], None],
    ) -> None:
        self._call = call
        self._rows = rows
        self._unrolled = unrolled
        self._large = large
        self._encode = make_encoder()
        self._values: list[bytes] = []
        self._halted = False
        self._done = 0
        self._counting = threading.Lock()

    def run(self, function: Callable[..., Any]) -> Any:
        ends = perf_counter() + _LONGEST
        for row in self._rows.arguments[:-1]:
            if not self._goes_on(value := function(**row), ends):
                return value
        return function(**self._rows.arguments[-1])

    async def arun(self, function: Callable[..., Any]) -> Any:
        ends = perf_counter() + _LONGEST
        for row in self._rows.arguments[:-1]:
            if not self._goes_on(value := await function(**row), ends):
                return value
        return await function(**self._rows.arguments[-1])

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
        if isinstance(value, dict) and ("error" in value or "is_error" in value):
            return False
        try:
            data = self._encode(value)
        except ENCODE_ERRORS:
            return False
        if len(data) >= self._large or perf_counter() > ends:
            return False
        self._values.append(data)
        if self._halted:
            with self._counting:  # The call is now this row's or, if its value was counted, the next one's.
                return len(self._values) == self._done
        if self._call.group.stopped:
            raise Skipped
        return True
