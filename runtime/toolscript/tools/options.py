"""Checking the options of a `Tool`."""

import re
from collections.abc import Callable
from typing import Any

from toolscript.errors import ToolDefinitionError

SECONDS = {
    **dict.fromkeys(["s", "sec", "second"], 1.0),
    **dict.fromkeys(["m", "min", "minute"], 60.0),
    **dict.fromkeys(["h", "hour"], 3600.0),
    **dict.fromkeys(["d", "day"], 86400.0),
}
RATE = re.compile(rf"\s*(\d+)\s*/\s*(\d+(?:\.\d+)?)?\s*(?!ms)({'|'.join(SECONDS)})s?\s*")


def count_from(least: int) -> tuple[Callable[[Any], bool], str]:
    return lambda value: value is None or (type(value) is int and value >= least), f"{least} or more"


def one_of(*choices: object) -> tuple[Callable[[Any], bool], str]:
    return choices.__contains__, f"one of {', '.join(map(repr, choices))}"


RULES: dict[str, tuple[Callable[[Any], bool], str]] = {
    "name": (lambda value: isinstance(value, str) and value.isprintable() and value != "", "a line of text"),
    "_description": (lambda value: isinstance(value, str | None), "text"),
    "_input_schema": (lambda value: isinstance(value, dict | None), "a JSON schema, as a dict"),
    "_output_schema": (lambda value: isinstance(value, dict | None), "a JSON schema, as a dict"),
    "effect": one_of("read", "write", "destructive", None),
    "idempotent": one_of(True, False),
    "timeout": (lambda value: type(value) in (int, float) and value > 0, "a number of seconds above 0"),
    "retries": count_from(0),
    "concurrency": count_from(1),
    "max_calls": count_from(0),
    "cache": one_of(True, False),
    "key": (lambda value: value is None or callable(value), "a function of the tool's arguments"),
    "examples": (
        lambda value: isinstance(value, list | tuple) and all(isinstance(each, dict) for each in value),
        "a list of dicts of arguments",
    ),
    "strict": one_of(True, False),
    "callers": one_of("program", "direct", "both"),
    "trusted": one_of(True, False),
}


def check(tool: Any) -> None:
    """Raise `ToolDefinitionError` if an option of the `Tool` has a value that it can't take."""
    for option, (allows, wanted) in RULES.items():
        if not allows(value := getattr(tool, option)):
            raise refusal(tool, option.lstrip("_"), value, wanted)
    if tool.cache and tool.writes:
        raise refusal(tool, "cache", True, "False for a tool that writes, or a second write would be lost")


def rate_window(tool: Any) -> tuple[int, float] | None:
    """The tool's `rate` as calls and seconds."""
    if tool.rate is None:
        return None
    if isinstance(tool.rate, str) and (match := RATE.fullmatch(tool.rate)):
        window = int(match[1]), float(match[2] or 1) * SECONDS[match[3]]
        if all(window):
            return window
    raise refusal(tool, "rate", tool.rate, 'like "100/s", "20/min", "1000/h" or "5/10s"')


def refusal(tool: Any, option: str, value: object, wanted: str) -> ToolDefinitionError:
    return ToolDefinitionError(f"Tool {tool.name!r} has {option}={value!r:.80}. It must be {wanted}.")
