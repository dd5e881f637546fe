"""What stays on the screen of a task: the model's remarks, its programs, and what came of them."""

from typing import TYPE_CHECKING, Any

from rich.text import Text

from toolscript import events as ev
from toolscript.cli.progress import Progress, highlighted
from toolscript.cli.terminal import Terminal, plain
from toolscript.observe.text import counted, one_line, seconds

if TYPE_CHECKING:
    from toolscript import Result

_DIRECT_CALLS_SHOWN = 10


class Transcript:
    """A listener that prints each finished step, and passes every event on to `progress`."""

    def __init__(self, terminal: Terminal, progress: Progress) -> None:
        self.result: Result | None = None
        """That of the latest task, even if an error or Ctrl-C ended it."""
        self.has_begun = False
        """Stays false if a finished `run_dir` only gave its saved result."""
        self._say = terminal.say
        self._console = terminal.console
        self._progress = progress
        self._in_program = False
        self._direct_calls = 0
        self._has_asked = False

    def __call__(self, event: ev.Event) -> None:
        self._progress(event)
        match event:
            case ev.TaskStarted():
                self.has_begun, self._has_asked = True, False
            case ev.RequestStarted() if not self._has_asked:
                self._has_asked = True
                if event.round > 1:
                    self._say(Text(f"● Resumed at round {event.round}", "bold cyan"))
            case ev.ResponseFinished():
                self._in_program, self._direct_calls = False, 0
                if event.stop_reason == "tool_use":
                    self._remarks(event.content)
            case ev.ProgramStarted():
                self._in_program = True
                self._say(Text("● Program", "bold cyan"))
                self._quote(highlighted(event.code))
            case ev.ProgramFinished():
                self._in_program = False
                outcome, style = (f"Failed ({event.error})", "red") if event.error else ("Ran", "green")
                self._say(Text(f"● {outcome} in {seconds(event.duration)}", f"bold {style}"))
                self._quote(plain(event.summary, "dim"))
            case ev.ToolCalled() if not self._in_program:
                self._direct_call(event)
            case ev.ToolTotals() if not self._in_program and self._direct_calls > _DIRECT_CALLS_SHOWN:
                self._say(
                    plain(f"● {event.tool}: {counted(event.calls, 'call')} in all, {event.failed:,} failed")
                )
            case ev.TaskFinished():
                self.result = event.result
                if self._console.is_terminal:
                    self._say(Text())

    def _remarks(self, content: list[dict[str, Any]]) -> None:
        for block in content:
            if block["type"] == "text":
                self._say(plain(block["text"].strip()))

    def _direct_call(self, call: ev.ToolCalled) -> None:
        self._direct_calls += 1
        if self._direct_calls <= _DIRECT_CALLS_SHOWN:
            mark = ("● ", "red" if call.error else "green")
            outcome = (f" {one_line(call.error or call.outcome)}", "dim")
            self._say(Text.assemble(mark, one_line(f"{call.tool}({call.arguments})"), outcome))

    def _quote(self, text: Text) -> None:
        """Mark each line on the screen, so that no text can pass for the command's own."""
        console = self._console
        lines = (
            text.wrap(console, console.width - 2, overflow="fold") if console.is_terminal else text.split()
        )
        self._say(Text("\n").join(Text.assemble(("│ ", "dim"), line) for line in lines))
