"""Whether an answer and the calls behind it are the right ones."""

import re
from collections import Counter
from functools import partial
from typing import Any

from pydantic_core import to_jsonable_python

from toolscript.dispatch.permissions import Rule
from toolscript.dispatch.stats import Calls
from toolscript.evals.cases import Case, ExpectedCall
from toolscript.observe.text import counted

_ANSWER_LINE = re.compile(r"^[^\w\n]*answer[*_ ]*:(.*)$", re.IGNORECASE | re.MULTILINE)
_NUMBER = re.compile(r"(-?)[$€£]?((?:[0-9]{1,3}(?:,[0-9]{3})+|[0-9]+)(?:\.[0-9]+)?)%?")


def answer_faults(case: Case, reply: str) -> list[str]:
    """Compare the reply's last "Answer:" line with the case's. A right value elsewhere doesn't count."""
    lines = _ANSWER_LINE.findall(reply)
    if not lines:
        return ['the reply has no "Answer:" line']
    given = lines[-1].strip()
    wanted = case.answer if isinstance(case.answer, list) else [case.answer]
    items = given.split(",") if isinstance(case.answer, list) else [given]
    if _same_items(wanted, items, case.tolerance):
        return []
    return [f"answered {given[:200]!r}, not {case.answer!r}"]


def _same_items(wanted: list[str | int | float], items: list[str], tolerance: float) -> bool:
    left = list(items)
    for value in wanted:
        match = next((item for item in left if _same(value, item, tolerance)), None)
        if match is None:
            return False
        left.remove(match)
    return not left


def _same(wanted: str | float, given: str, tolerance: float) -> bool:
    if isinstance(wanted, str):
        return _normalized(given) == _normalized(wanted)
    number = _NUMBER.fullmatch(_normalized(given))
    return (
        number is not None and abs(float(number[1] + number[2].replace(",", "")) - wanted) <= tolerance + 1e-9
    )


def _normalized(text: str) -> str:
    """Text without the case, spacing, emphasis and full stop that don't change an answer."""
    return " ".join(text.split()).lstrip("*`\"' ").rstrip("*`\"'. ").casefold()


class CallCheck:
    """Counts the calls that match a case's expectations, as deny rules that see every call and deny none."""

    def __init__(self, expected: list[ExpectedCall]) -> None:
        self._expected = expected
        self._matches: Counter[int] = Counter()
        self.rules = [
            Rule(call.tool, when=partial(self._count, index)) for index, call in enumerate(expected)
        ]

    def tool_faults(self, calls: Calls) -> list[str]:
        needed = {call.tool for call in self._expected if call.times != 0}
        barred = {call.tool for call in self._expected if call.times == 0 and not call.arguments}
        return [
            *(f"never called {tool}" for tool in sorted(needed - calls.counts.keys())),
            *(f"called {tool}, which it must not" for tool in sorted(barred & calls.counts.keys())),
        ]

    def argument_faults(self, calls: Calls) -> list[str]:
        # A rule also sees the repeat of a write that was answered from an earlier attempt, and didn't run.
        reused = Counter(call.tool for call in calls.log if call.outcome == "reused")
        faults = []
        for index, call in enumerate(self._expected):
            count, times = self._matches[index], call.times
            if not (count > 0 if times is None else times <= count <= times + reused[call.tool]):
                keywords = ", ".join(f"{key}={value!r}" for key, value in call.arguments.items()) or "…"
                wanted = "at least 1" if times is None else times
                faults.append(f"{counted(count, 'call')} of {call.tool}({keywords}), not {wanted}")
        return faults

    def _count(self, index: int, arguments: dict[str, Any]) -> bool:
        wanted = self._expected[index].arguments.items()
        self._matches[index] += all(
            key in arguments and _equal(arguments[key], value) for key, value in wanted
        )
        return False


def _equal(given: object, wanted: object) -> bool:
    """An argument may be an enum, a model or a Decimal, which a case file can give only as plain data."""
    return bool(to_jsonable_python(given, fallback=repr) == to_jsonable_python(wanted))
