"""A durable task: its state saved in a `run_dir` as it goes, and taken up again by the same call."""

import hashlib
from contextlib import suppress
from dataclasses import fields, replace
from os import PathLike
from pathlib import Path
from typing import Any

from toolscript.agent import openings
from toolscript.agent.conversation import Conversation, Prefix, text_block
from toolscript.agent.output import Output
from toolscript.agent.result import StopReason, Usage
from toolscript.agent.task import Progress, Task
from toolscript.dispatch.dispatcher import Dispatcher
from toolscript.dispatch.tally import Calls
from toolscript.durable.journal import Journal
from toolscript.durable.store import Store
from toolscript.errors import JournalError
from toolscript.events import Event, ProgramStarted, TaskFinished, ToolCalled, ToolTotals
from toolscript.observe.stored import event_to_dict, events_in
from toolscript.prompts import prompt
from toolscript.sandbox.execution import Execution, ProgramError
from toolscript.sandbox.files import name_inputs


class RunDir:
    """An open, locked `run_dir`. Opening blocks. `stop_reason` is that of the last run, if it ended."""

    def __init__(self, folder: str | PathLike[str], identity: dict[str, Any]) -> None:
        self._store = store = Store(folder)
        try:
            self._check(identity)
            saved_at, state = [(0, None), *store.entries("state")][-1]
            self._state: dict[str, Any] | None = state
            self.events = [event for event in events_in(store) if not isinstance(event, TaskFinished)]
        except BaseException:
            store.close()
            raise
        self.outputs = store.folder / "outputs"
        self.has_begun = self._state is not None
        self.stop_reason: StopReason | None = self._state["stop_reason"] if self._state else None
        self._journal = Journal(store, saved_at)
        self._programs_begun = sum(isinstance(event, ProgramStarted) for event in self.events)
        self._programs_saved = 0
        self._task: Task | None = None
        self._events_saved = 0

    def restore(self, task: Task, inputs: list[Path]) -> None:
        """Give the task the saved state, if there is one."""
        if (state := self._state) is None:
            return
        task.progress = Progress(**state["progress"] | {"usage": Usage(**state["progress"]["usage"])})
        saved = Conversation(**state["conversation"] | {"prefix": Prefix(**state["conversation"]["prefix"])})
        for field in fields(saved):
            setattr(task.conversation, field.name, getattr(saved, field.name))
        task.backend = state["backend"]
        task.pages.unread = state["pages"]
        task.dispatcher.calls = _calls(state["calls"])
        if task.output and state["output"]:
            task.output.give_again(state["output"])
        programs = dict(self._store.values("program"))
        task.programs = [
            self._execution(programs[number], task.output) for number in range(state["programs"])
        ]
        self._programs_saved = len(task.programs)
        files = {name: self._store.folder / path for name, path in state["files"].items()}
        task.sandbox.restore_files(inputs, files, [self._store.folder / path for path in state["unfinished"]])

    def follow(self, task: Task) -> None:
        """Record the task from now on, and answer its calls from what is recorded. Blocks."""
        task.dispatcher.keep_journal(self._journal)
        task.save = self.save
        self._task, self._events_saved = task, len(task.emit.events)
        task.emit.add(self._listen)

    def tell_of_the_crash(self, task: Task) -> None:
        conversation = task.conversation
        conversation.was_stopped = False
        writes = task.dispatcher.writes_made()
        name = "interrupted_program" if conversation.prefix.mode == "program" else "interrupted_calls"
        news = [text_block(prompt(name, writes=f"Writes so far:\n{writes}" if writes else ""))]
        openings.announce(task, "start")
        self._count_cut_short(task)
        if calls := conversation.open_calls():
            conversation.add_user_blocks([_failed(call, news) for call in calls])
        elif conversation.messages[-1]["role"] == "assistant" or task.programs:
            openings.tell(task, prompt("resumed", news=news[0]["text"]))

    def _count_cut_short(self, task: Task) -> None:
        """The user too must learn of the calls that a kill kept from being reported, above all the unknown."""
        calls = self._journal.cut_short
        task.dispatcher.calls.add(calls)
        for event in calls.log:
            task.emit(event)
        for name, count in calls.counts.items():
            task.emit(ToolTotals(name, count, calls.failures.get(name, 0), 0, [], 0))

    def _listen(self, event: Event) -> None:
        """Store the events that the task keeps for its report."""
        assert self._task is not None
        with suppress(JournalError):  # The store remembers it, and the next `save` ends the task with it.
            for kept in self._task.emit.events[self._events_saved :]:
                self._events_saved += 1
                self._store.add("event", event_to_dict(kept))
            if isinstance(event, ProgramStarted):
                self._programs_begun += 1
                self._store.write_program(self._programs_begun, event.code)

    def save(self, stop_reason: StopReason | None = None) -> None:
        """Commit the task's state. Raises `JournalError` if this, or anything since the last time, failed."""
        if (task := self._task) is None or not task.conversation.messages:
            return
        for number in range(self._programs_saved, len(task.programs)):
            run = replace(task.programs[number], output=None, files=self._within(task.programs[number].files))
            self._store.add("program", [number, run])
        self._programs_saved = len(task.programs)
        files = task.sandbox.saved_files
        state = {
            "stop_reason": stop_reason,
            "progress": task.progress,
            "conversation": task.conversation,
            "backend": task.backend_used(),
            "pages": task.pages.unread,
            "calls": task.dispatcher.calls,
            "output": task.output.source if task.output and task.output.is_given else None,
            "programs": len(task.programs),
            "files": dict(zip(files, self._within(list(files.values())), strict=True)),
            "unfinished": self._within(task.sandbox.unfinished_files),
        }
        self._store.replace("state", state)
        self._journal.results_are_saved()

    def close(self) -> None:
        self._journal.close()
        self._store.close()

    def _check(self, identity: dict[str, Any]) -> None:
        if not (stored := self._store.values("identity")):
            self._store.add("identity", identity, sync=True)
            return
        for part, now in identity.items():
            if (was := stored[0][part]) != now:
                names = [n for n in was | now if was.get(n) != now.get(n)] if isinstance(now, dict) else []
                raise JournalError(
                    f"The run_dir {self._store.folder} was made with different {part}"
                    f"{': ' + ', '.join(names[:5]) if names else f' ({was!r:.100})'}. "
                    "Make the same call to resume it, or use a new run_dir."
                )

    def _within(self, paths: list[Path]) -> list[Path]:
        """Relative where they are inside the folder, so that it can be moved."""
        folder = self._store.folder
        return [path.relative_to(folder) if path.is_relative_to(folder) else path for path in paths]

    def _execution(self, stored: dict[str, Any], output: Output | None) -> Execution:
        revived: dict[str, Any] = {
            "error": stored["error"] and ProgramError(**stored["error"]),
            "calls": _calls(stored["calls"]),
            "files": [self._store.folder / path for path in stored["files"]],
            "output": output.value if output and stored["finished"] else None,
        }
        return Execution(**stored | revived)


def identity_of(
    text: str, inputs: list[Path], dispatcher: Dispatcher, output: Output | None
) -> dict[str, Any]:
    """What a call must share with the one that it resumes. Reads every input."""
    return {
        "task text": text,
        "input files": {name: _digest(path) for name, path in name_inputs(inputs, {}, ()).items()},
        # A schema's form varies with the version of pydantic, and its parameters' names don't.
        "tools": {
            name: [tool.effect, sorted(tool.input_schema.get("properties", ()))]
            for name, tool in dispatcher.catalog.tools.items()
        },
        "dry_run": dispatcher.permissions.dry_run,
        "output_type": output and (output.schema.get("title") or output.schema.get("type", "a union")),
    }


def _digest(path: Path) -> str:
    with path.open("rb") as file:
        return hashlib.file_digest(file, "sha256").hexdigest()


def _calls(stored: dict[str, Any]) -> Calls:
    return replace(Calls(**stored), log=[ToolCalled(**call) for call in stored["log"]])


def _failed(call: dict[str, Any], content: list[dict[str, Any]]) -> dict[str, Any]:
    toolset = {"toolset_name": call["toolset_name"]} if "toolset_name" in call else {}
    return {"type": "tool_result", "tool_use_id": call["id"], "content": content, "is_error": True, **toolset}
