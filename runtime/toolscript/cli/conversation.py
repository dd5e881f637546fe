"""An agent at a terminal: what `run` and `chat` share."""

from pathlib import Path

from toolscript import Agent, Result
from toolscript.cli.approval import approver
from toolscript.cli.options import Setup
from toolscript.cli.pictures import save_pictures
from toolscript.cli.progress import Progress
from toolscript.cli.results import result_data, show_calls_made, show_effects, show_result
from toolscript.cli.terminal import Terminal, plain
from toolscript.cli.transcript import Transcript


class Conversation:
    """Runs tasks in turn, shows each as it goes, and asks for approvals. Use it in a `with`."""

    def __init__(self, terminal: Terminal, setup: Setup) -> None:
        self._terminal = terminal
        self._output_dir = setup.output_dir
        self._unsent = setup.files
        self._progress = Progress(terminal)
        self._transcript = Transcript(terminal, self._progress)
        self._agent = Agent(
            setup.tools(),
            permissions=setup.permissions(approver(terminal, self._progress)),
            on_event=self._transcript,
            **setup.for_agent(),
        )

    def __enter__(self) -> "Conversation":
        return self

    def __exit__(self, *_: object) -> None:
        self._agent.close()

    def ask(self, task: str, *, run_dir: Path | None = None, report: Path | None = None) -> Result:
        """Run one task and write out its result. The report is saved even if an error or Ctrl-C ends it."""
        self._transcript.result = result = None
        try:
            with self._progress:
                result = self._agent.run(
                    task, files=self._unsent, output_dir=self._output_dir, run_dir=run_dir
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
