"""Asking the person at the terminal about a batch of calls."""

import os
import re
from collections.abc import Awaitable, Callable, Mapping
from itertools import groupby
from typing import TYPE_CHECKING, Any

from rich import box
from rich.console import Console
from rich.table import Table
from rich.text import Text

from toolscript.cli import keyboard
from toolscript.cli.progress import Progress
from toolscript.cli.terminal import Terminal
from toolscript.observe.text import counted, one_line
from toolscript.tools.describe.json_values import fields_of_record, is_table, rows_of

if TYPE_CHECKING:
    from toolscript import ApprovalRequest
    from toolscript.dispatch.permissions import Decision

_PAGE = 15
_CELL = 200
_COLUMN_WIDTH = 16
_RANGE = re.compile(r"([0-9]{1,9})(?:-([0-9]{1,9}))?")


def approver(terminal: Terminal, progress: Progress) -> Callable[..., Awaitable["Decision"]] | None:
    """Return an `approve` function for `Permissions`, or `None` if no person can see and answer it."""
    if not (os.isatty(0) and os.isatty(2)):
        return None

    async def approve(requests: list["ApprovalRequest"]) -> "Decision":
        with terminal.deferring_output(), progress.paused():
            # What was typed before the question appeared is no answer to it.
            keyboard.discard_typed()
            return await ApprovalPrompt(requests, terminal.console).ask(keyboard.read_line)

    return approve


class ApprovalPrompt:
    """Shows calls a page at a time, and takes commands until one of them is a decision."""

    def __init__(self, requests: list["ApprovalRequest"], console: Console) -> None:
        self._requests = requests
        self._console = console
        self._shown = 0
        self._has_always = any(request.effect != "destructive" for request in requests)

    async def ask(self, read_line: Callable[[], Awaitable[str]]) -> "Decision":
        self._console.print(
            Text(f"● Approval needed for {counted(len(self._requests), 'call')}", "bold yellow")
        )
        self._show_page()
        while True:
            self._console.print(self._prompt(), end="", soft_wrap=True)
            if not (line := await read_line()):
                self._console.print()
                return False
            if (decision := self._handle(line.strip().lower())) is not None:
                return decision

    def _handle(self, answer: str) -> "Decision | None":
        command, _, rest = answer.partition(" ")
        if answer in ("y", "yes", "n", "no"):
            return answer.startswith("y")
        if answer in ("a", "always") and self._has_always:
            return "always"
        if chosen := self._numbers(answer):
            return [number in chosen for number in range(1, len(self._requests) + 1)]
        if answer in ("m", "more"):
            self._show_page()
        elif command in ("s", "show") and (chosen := self._numbers(rest or f"1-{len(self._requests)}")):
            self._show_in_full(sorted(chosen))
        else:
            self._console.print(
                Text(f"Give one of these letters, or numbers from 1 to {len(self._requests)}.", "red")
            )
        return None

    def _prompt(self) -> Text:
        count = len(self._requests)
        views = {"m": f"more ({count - self._shown:,} not shown)"} if self._shown < count else {}
        views |= {"s": "show in full"} | ({"s 2-4": "show those"} if count > _PAGE else {})
        answers = {"y": "run it"} if count == 1 else {"y": f"run all {count:,}", "1,3-5": "run only those"}
        answers |= ({"a": "always"} if self._has_always else {}) | {"n": "deny"}
        return Text("\n").join([_menu(views), _menu(answers), Text("Approve? ", "bold")])

    def _numbers(self, text: str) -> set[int]:
        """Return the calls that text such as "1,3-5" names, or none if any part of it is wrong."""
        numbers: set[int] = set()
        for part in text.replace(",", " ").split():
            match = _RANGE.fullmatch(part)
            first, last = (int(match[1]), int(match[2] or match[1])) if match else (0, 0)
            if not 1 <= first <= last <= len(self._requests):
                return set()
            numbers.update(range(first, last + 1))
        return numbers

    def _show_page(self) -> None:
        page = enumerate(self._requests[self._shown : self._shown + _PAGE], self._shown + 1)
        self._shown += _PAGE
        for _, rows in groupby(page, lambda row: row[1].tool):
            self._console.print(_table(dict(rows), self._console.width))

    def _show_in_full(self, numbers: list[int]) -> None:
        calls = ((number, self._requests[number - 1]) for number in numbers)
        lines = (f"{number}  {one_line(call.tool)}({_keywords(call.arguments)})\n" for number, call in calls)
        self._console.file.writelines(lines)


def _menu(choices: dict[str, str]) -> Text:
    return Text(" · ").join(Text.assemble((key, "bold cyan"), f" {label}") for key, label in choices.items())


def _table(rows: dict[int, "ApprovalRequest"], width: int) -> Table:
    """Calls of one tool, with a column for each argument if they fit."""
    first = next(iter(rows.values()))
    effect = (
        f" ({first.effect or 'effect not declared'})",
        "red" if first.effect == "destructive" else "dim",
    )
    title = Text.assemble((one_line(first.tool), "bold"), effect)
    table = Table(
        title=title, title_justify="left", box=box.ROUNDED, border_style="dim", min_width=len(title)
    )
    table.add_column("#", justify="right", style="cyan", no_wrap=True)
    names = list(dict.fromkeys(name for request in rows.values() for name in request.arguments))
    fits = len(names) * _COLUMN_WIDTH <= width
    for name in names if fits else ["arguments"]:
        table.add_column(_cell(one_line(name)), overflow="fold")
    for number, request in rows.items():
        values = {name: _as_text(value) for name, value in request.arguments.items()}
        if fits:
            table.add_row(str(number), *(_cell(values.get(name, "")) for name in names))
        else:
            cells = (_cell(f"{one_line(name)}={value}") for name, value in values.items())
            table.add_row(str(number), Text(", ").join(cells))
    return table


def _cell(text: str) -> Text:
    if len(text) <= _CELL:
        return Text(text)
    return Text.assemble(
        text[:_CELL], (f" … {len(text) - _CELL:,} more characters: see them with s", "yellow")
    )


def _keywords(arguments: Mapping[str, Any]) -> str:
    return ", ".join(f"{one_line(name)}={_as_text(value)}" for name, value in arguments.items())


def _as_text(value: Any) -> str:
    return one_line(repr(_as_plain_data(value)))


def _as_plain_data(value: Any) -> Any:
    """Plain data, since the repr of a table leaves out rows, and that of a model may leave out fields."""
    if isinstance(value, Mapping):
        return {key: _as_plain_data(item) for key, item in value.items()}
    if isinstance(value, list | tuple):
        return [_as_plain_data(item) for item in value]
    if (fields := fields_of_record(value)) is not None:
        return _as_plain_data(fields)
    return rows_of(value) if is_table(value) else value
