"""An agent at a terminal, for `run` and `chat`: running its tasks, and the transcript that stays on screen."""

from pathlib import Path
from typing import Any

from rich.text import Text

from toolscript import Agent, Result
from toolscript import events as ev
from toolscript.cli.approval import approver
from toolscript.cli.options import Options
from toolscript.cli.progress import Progress, highlighted
from toolscript.cli.results import result_data, save_pictures, show_calls_made, show_effects, show_result
from toolscript.cli.terminal import Terminal, plain
from toolscript.observe.text import counted, one_line, seconds

_DIRECT_CALLS_SHOWN = 10


class Conversation:
    """Runs tasks in turn, shows each as it goes, and asks for approvals. Use it in a `with`."""

    def __init__(self, terminal: Terminal, options: Options, run_dir: Path | None = None) -> None:
        self._terminal = terminal
        self._output_dir = options.output_dir
        self._unsent = options.files
        self._progress = Progress(terminal)
        self._transcript = Transcript(terminal, self._progress)
        self._agent = Agent(
            options.tools(),
            run_dir=run_dir,
            permissions=options.permissions(approver(terminal, self._progress)),
            on_event=self._transcript,
            **options.for_agent(),
        )

    def __enter__(self) -> "Conversation":
        return self

    def __exit__(self, *_: object) -> None:
        self._agent.close()

    def ask(
        self,
        task: str,
        *,
        run_dir: Path | None = None,
        report: Path | None = None,
        save_job: Path | None = None,
    ) -> Result:
        """Run one task and write out its result. The report is saved even if an error or Ctrl-C ends it."""
        self._transcript.result = result = None
        try:
            with self._progress:
                result = self._agent.run(
                    task, files=self._unsent, output_dir=self._output_dir, run_dir=run_dir, save_job=save_job
                )
            if not self._transcript.has_begun:
                self._terminal.say(plain(f"Nothing ran: this is the result saved in {run_dir}.", "yellow"))
            images = [image for run in result.programs for image in run.images]
            folder = self._output_dir or (run_dir and run_dir / "outputs")
            show_result(self._terminal, result, save_pictures(images, folder, result.files))
            return result
        except BaseException:
            if result is None and (result := self._transcript.result):
                show_calls_made(self._terminal, result.metrics)
                show_effects(self._terminal, result.files, result.calls)
                self._terminal.partial_result = result_data(result)
            raise
        finally:
            if result and result.rounds:
                self._unsent = ()
            if result and report:
                result.save_report(report)
                self._terminal.say(plain(f"Report: {report}", "dim"))


class Transcript:
    """A listener that prints each finished step of a task, and passes every event on to `progress`."""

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
