"""After a task is done: ask the model for one program that does all of it, check that, and save it as a job."""

import logging
import warnings
from collections.abc import Mapping
from copy import copy
from pathlib import Path

from toolscript.agent.conversation import is_call, text_block, tool_result
from toolscript.agent.model import ask
from toolscript.agent.reply import PROGRAM_TOOL
from toolscript.agent.result import StopReason
from toolscript.agent.task import Task
from toolscript.errors import ModelError, SandboxUnavailable
from toolscript.jobs import file
from toolscript.jobs.check import FinishedTask, JobCheck, Refused
from toolscript.jobs.record import CallRecord
from toolscript.observe.text import one_line
from toolscript.prompts import prompt

logger = logging.getLogger("toolscript")

_TRIES = 3


class JobSaver:
    """Saves one task's job at `path`. `calls` must record the task's calls from its start.

    Making one raises `UsageError` for a path that can't take a job.
    """

    def __init__(self, path: object, inputs: Mapping[str, Path]) -> None:
        self.path = file.check_destination(path)
        self.calls = CallRecord()
        self._inputs = inputs

    async def save(self, task: Task, stop_reason: StopReason) -> Path | None:
        """Returns the job's path, or warns and returns None. A job that the `run_dir` has is not asked for again."""
        if stop_reason == "paused":  # The call that finishes the task will save it.
            return None
        try:
            if task.progress.job is None:
                job = await self._ask_for_job(task, self._check_for(task, stop_reason))
                task.note_job(job.text())
            elif self.path.exists():  # The user may have edited it since.
                return self.path
            file.write(self.path, str(task.progress.job))
        except (Refused, ModelError, SandboxUnavailable, OSError) as error:
            kept = f" {self.path} is the job that was there before." * self.path.exists()
            message = f"toolscript saved no job. {one_line(str(error).partition(' Its summary:')[0])}{kept}"
            logger.warning("%s", message)
            warnings.warn(message, RuntimeWarning, stacklevel=1)
            return None
        return self.path

    def _check_for(self, task: Task, stop_reason: StopReason) -> JobCheck:
        """Raises `Refused` for a task that no program could be checked against."""
        if stop_reason != "done":
            raise Refused(f"The task is not done: it stopped at {stop_reason}.")
        if task.conversation.prefix.mode != "program":
            raise Refused("The task fell back to classic mode, which has no programs.")
        if task.redactor.names and task.row_model and task.row_model.usage.output_tokens:
            raise Refused("A job has no private=, so its ask_model would send the values that this task hid.")
        if not self.calls.is_whole and task.dispatcher.calls.total:
            raise Refused(
                "The task began without save_job, so its calls weren't recorded. Use a new run_dir."
            )
        sandbox, options, output = task.sandbox, task.options, task.output
        finished = FinishedTask(
            text=task.progress.text,
            system=options.system or "",
            profile=task.conversation.files_text,
            inputs=self._inputs,
            catalog=task.dispatcher.catalog,
            calls=self.calls,
            programs=task.programs,
            answer=task.progress.answer,
            files={
                name: path
                for name, path in sandbox.saved_files.items()
                if name in sandbox.working_files and path not in sandbox.unfinished_files
            },
            output=output and output.value,
            validate_output=copy(output).validate if output else None,
            row_model=options.row_model,
            replay_ask_model=task.row_model.replay_tool if task.row_model else None,
        )
        settings = {"backend": options.backend, "limits": options.limits, "packages": options.packages}
        check = JobCheck(finished, settings)
        if not check.has_anything_to_compare:
            raise Refused(
                "There is nothing to check a job against: the task made no write, delivered no file or typed "
                "output, and its answer has no figure from a program."
            )
        return check

    async def _ask_for_job(self, task: Task, check: JobCheck) -> file.Job:
        """In a copy of the conversation, so that the agent's next task goes on from this one's answer."""
        draft, problem = task.conversation.copy(), ""
        draft.say(prompt("save_job"))
        for _ in range(_TRIES):
            if task.is_over_budget():
                raise Refused("max_cost is used up.")
            reply = await ask(task, draft, {"type": "auto"}, deltas=lambda delta: None)
            if reply.ends_task:
                raise Refused(f"The model's reply ended with {reply.ends_task}.")
            draft.add_reply(reply.for_history(), reply.prompt_tokens, reply.container)
            calls = list(filter(is_call, reply.content))
            code = (
                calls[0]["input"].get("code") if [call["name"] for call in calls] == [PROGRAM_TOOL] else None
            )
            try:
                if not isinstance(code, str):
                    raise Refused(f"The reply must be exactly one call of {PROGRAM_TOOL}.")
                if task.redactor.values_in(code):
                    raise Refused(
                        "It holds a placeholder, which only this task knows. Take the value from the data."
                    )
                return await check.job_for(code)
            except Refused as refusal:
                problem = str(refusal)
            told = [text_block(prompt("job_refused", problem=problem))]
            draft.add_user_blocks([tool_result(call, told, is_error=True) for call in calls] or told)
        raise Refused(f"None of the model's {_TRIES} programs passed the check. The last: {problem}")
