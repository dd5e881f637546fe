"""The messages that tell the model what is wrong with its arguments. They are short, whatever the arguments."""

from collections.abc import Iterable, Sequence
from difflib import get_close_matches
from typing import Any

from toolscript.errors import ToolError

MOST_PROBLEMS = 4


def bad_arguments(problems: Sequence[str]) -> ToolError:
    distinct = list(dict.fromkeys(problems))
    listed = "; ".join(clipped(each, 400) for each in distinct[:MOST_PROBLEMS])
    more = "; and more" if len(distinct) > MOST_PROBLEMS else ""
    return ToolError(f"Bad arguments: {listed}{more}.")


def clipped(text: str, length: int) -> str:
    return text if len(text) <= length else text[: length - 3] + "..."


def path_text(path: Iterable[Any]) -> str:
    """A path into the arguments, as a program would write it: `rows[2]['id']`."""
    first, *rest = list(path) or ["the arguments"]
    steps = [f"[{brief(step)}]" for step in rest]
    if len(steps) > 6:
        steps[3:-3] = ["..."]
    return (clipped(first, 60) if isinstance(first, str) else brief(first)) + "".join(steps)


def brief(value: Any) -> str:
    """A small scalar as itself, and anything else by its type."""
    if isinstance(value, str):
        return repr(value) if len(value) <= 40 else f"a str of {len(value):,} characters"
    if value is None or isinstance(value, float) or (isinstance(value, int) and value.bit_length() <= 128):
        return repr(value)
    name = type(value).__name__
    return f"{'an' if name[0] in 'aeiou' else 'a'} {name}"


def unknown(key: Any, known: Sequence[str]) -> str:
    close = get_close_matches(key[:100], known, n=1) if isinstance(key, str) else []
    hint = f"did you mean {close[0]}?" if close else f"it takes {', '.join(known) or 'none'}"
    return f"there is no argument {brief(key)} ({hint})"
