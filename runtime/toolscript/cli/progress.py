"""What a person sees while work is under way."""

import time
from collections.abc import Iterator
from contextlib import ExitStack, contextmanager
from dataclasses import replace

from rich.console import Group, RenderableType
from rich.live import Live
from rich.progress_bar import ProgressBar
from rich.spinner import Spinner
from rich.syntax import Syntax
from rich.table import Table
from rich.text import Text

from toolscript import events as ev
from toolscript.cli.terminal import Terminal, explaining_a_slow_stop, plain
from toolscript.observe.text import counted, one_line, seconds, visible

_TAIL_LINES = 8
_TAIL_CHARACTERS = 4000
_SECONDS_BETWEEN_LOG_LINES = 10
_SECONDS_TO_FIRST_EVENT = 0.2


class Progress:
    """A listener that shows the current step, its latest text, and a bar for each tool. Use it in a `with`.

    On a terminal these are redrawn in place and leave nothing behind. In a pipe, long work gets a plain
    line now and then.
    """

    def __init__(self, terminal: Terminal) -> None:
        self._terminal = terminal
        self._spinner = Spinner("dots", style="cyan")
        self._logged = time.monotonic()
        self._live: Live | None = None
        self._step, self._began = "Starting", time.monotonic()
        self._tail = ""
        self._tail_is_code = False
        self._tools: dict[str, ev.ToolProgress] = {}
        self._clocks: dict[str, float] = {}
        """When each tool began, moved on by its waits for approval, so that its rate is its own."""
        self._question = ev.ApprovalRequested({})
        self._entered = ExitStack()

    def __enter__(self) -> "Progress":
        self._begin("Starting")
        self._entered.enter_context(explaining_a_slow_stop(self._terminal))
        self._show()
        return self

    def __exit__(self, *_: object) -> None:
        self._entered.close()
        self._hide()

    @contextmanager
    def paused(self) -> Iterator[None]:
        self._hide()
        try:
            yield
        finally:
            self._show()

    def __call__(self, event: ev.Event) -> None:
        match event:
            case ev.RequestStarted():
                self._begin(f"Round {event.round}: Claude is working")
            case ev.ResponseFinished():
                self._begin("Calling tools" if event.stop_reason == "tool_use" else "Finishing")
            case ev.ProgramStarted():
                self._begin("Running the program")
            case ev.TextDelta(text=text) | ev.Printed(text=text) | ev.ProgramDelta(code=text):
                is_code = isinstance(event, ev.ProgramDelta)
                kept = self._tail if is_code == self._tail_is_code else ""
                self._tail, self._tail_is_code = (kept + text)[-_TAIL_CHARACTERS:], is_code
            case ev.ToolProgress():
                began = self._clocks.setdefault(event.tool, event.time - _SECONDS_TO_FIRST_EVENT)
                self._tools = {**self._tools, event.tool: replace(event, elapsed=event.time - began)}
                self._log_if_due()
            case ev.ApprovalRequested():
                self._question = event
                self._clocks = dict.fromkeys(event.calls, event.time) | self._clocks
            case ev.ApprovalDecided():
                for tool in self._question.calls.keys() & self._clocks.keys():
                    self._clocks[tool] += event.time - self._question.time
            case ev.ImageBuildProgress():
                self._terminal.say(plain(event.message.rstrip(), "dim"))

    def _begin(self, step: str) -> None:
        self._step, self._began = step, time.monotonic()
        self._tail, self._tools, self._clocks = "", {}, {}
        self._logged = self._began

    def _show(self) -> None:
        if self._terminal.console.is_interactive:
            self._live = Live(
                console=self._terminal.console,
                get_renderable=self._draw,
                refresh_per_second=8,
                transient=True,
                redirect_stdout=False,
                redirect_stderr=False,
            )
            self._live.start(refresh=True)

    def _hide(self) -> None:
        if self._live is not None:
            self._live.stop()

    def _draw(self) -> RenderableType:
        tail = "\n".join(self._tail.splitlines()[-_TAIL_LINES:])
        parts: list[RenderableType] = []
        if tail:
            parts.append(highlighted(tail) if self._tail_is_code else plain(tail, "dim"))
        if self._tools:
            parts.append(_bars(list(self._tools.values())[-_TAIL_LINES:]))
        waited = f"  {time.monotonic() - self._began:.0f} s"
        self._spinner.update(text=Text.assemble(self._step, (waited, "dim")))
        return Group(*parts, self._spinner)

    def _log_if_due(self) -> None:
        if self._is_time_to_log():
            for tool in self._tools.values():
                self._terminal.say(Text(f"{one_line(tool.tool)}: {progress_text(tool)}"))

    def _is_time_to_log(self) -> bool:
        is_due = self._live is None and time.monotonic() - self._logged >= _SECONDS_BETWEEN_LOG_LINES
        if is_due:
            self._logged = time.monotonic()
        return is_due


def highlighted(code: str) -> Text:
    syntax = Syntax("", "python", theme="ansi_dark", background_color="default")
    text = syntax.highlight(visible(code))
    text.rstrip()
    text.justify, text.no_wrap = None, False
    return text


def progress_text(tool: ev.ToolProgress) -> str:
    """Calls done, failures, rate and time left."""
    parts = [f"{tool.done:,} of {counted(tool.total, 'call')}"]
    if tool.failed:
        parts.append(f"{tool.failed:,} failed")
    if tool.done and tool.elapsed > 0:
        rate = tool.done / tool.elapsed
        parts.append(f"{rate:,.{0 if rate >= 10 else 1}f}/s")
        if tool.done < tool.total:
            parts.append(f"{seconds(max(1, (tool.total - tool.done) / rate))} left")
    return ", ".join(parts)


def _bars(tools: list[ev.ToolProgress]) -> Table:
    grid = Table.grid(padding=(0, 1))
    for tool in tools:
        bar = ProgressBar(tool.total, tool.done, width=16, complete_style="cyan", finished_style="green")
        grid.add_row(
            Text(one_line(tool.tool), "bold"), bar, Text(progress_text(tool), "yellow" if tool.failed else "")
        )
    return grid
