"""One task under way. `Task` owns all of its state, and can save it in a `run_dir` and take it up again.

A conversation's history only grows, and its prefix never changes. So compaction, a fallback and a change of tools
are one step, `restart`: a new conversation that opens with the task, a summary and the counts of writes.
"""

import json
import math
import warnings
from collections import Counter
from dataclasses import asdict, dataclass, field, replace
from pathlib import Path
from typing import Any

from toolscript.agent import api_errors, compaction
from toolscript.agent.ask_model import RowModel
from toolscript.agent.client import Client
from toolscript.agent.conversation import Block, Conversation, Prefix, text_block, tool_result
from toolscript.agent.modes import FINISH_TOOL, READ_TOOL, fits_classic, own_name, prefix_for, users_system
from toolscript.agent.options import Budget, Options
from toolscript.agent.output import Output
from toolscript.agent.pages import Pages
from toolscript.agent.pricing import facts_of
from toolscript.agent.privacy import Redactor
from toolscript.agent.reply import Reply
from toolscript.agent.result import Mode, Result, StopReason, Usage
from toolscript.agent.tool_choice import ToolChoice
from toolscript.dispatch.dispatcher import Dispatcher
from toolscript.dispatch.stats import Calls
from toolscript.durable.run_dir import RunDir
from toolscript.errors import SandboxUnavailable, ToolError
from toolscript.events import ConversationStarted, FellBack, RequestStarted, ResponseFinished
from toolscript.observe.event_bus import EventBus
from toolscript.observe.stored import event_to_dict
from toolscript.observe.text import one_line
from toolscript.prompts import prompt
from toolscript.sandbox.execution import Execution, ProgramError
from toolscript.sandbox.sandbox import Sandbox

_REPEATS_BEFORE_STOPPING = 4
_FAILURES_BEFORE_FALLBACK = 3
_CALLS_THAT_CLASSIC_CAN_MAKE = 100


@dataclass(slots=True, kw_only=True)
class Progress:
    """How far a task has come, as JSON data. Only its `Task` changes it."""

    text: str
    window: int
    """The model's, in tokens. The API corrects it when it refuses a prompt."""
    usage: Usage
    rounds: int = 0
    answer: str = ""
    used_chosen_tool: bool = False
    failed_programs: int = 0
    """In a row."""
    seen: list[str] = field(default_factory=list)
    """A digest of each round's calls with their results."""
    repeats: int = 0
    """Rounds in a row that were `seen` before."""
    job: str | None = None
    """The text of the job that passed its check."""


class Task:
    """The state of one task. The conversation, client, dispatcher and sandbox are its agent's, and outlive it."""

    def __init__(
        self,
        text: str,
        *,
        options: Options,
        window: int,
        conversation: Conversation,
        client: Client,
        dispatcher: Dispatcher,
        sandbox: Sandbox,
        redactor: Redactor,
        emit: EventBus,
        output: Output | None,
        is_blocking: bool,
    ) -> None:
        self.options = options
        self.facts = facts_of(options.model)
        self.conversation = conversation
        self.client = client
        self.dispatcher = dispatcher
        self.sandbox = sandbox
        self.redactor = redactor
        self.emit = emit
        self.output = output
        self.is_blocking = is_blocking
        self.progress = Progress(text=text, window=window, usage=Usage(cost=0 if self.facts.price else None))
        self.pages = Pages(own_name(dispatcher.catalog, READ_TOOL), redactor.hide)
        self.programs: list[Execution] = []
        self.row_model = self._new_row_model(options.row_model) if options.row_model else None
        self.is_done = False
        """Once it is, it stays so in the `run_dir`, whatever becomes of the saving of its job."""
        self._announced = 0
        """How many of the conversation's messages this task's events have held."""
        self._earlier_backend: str | None = None
        self._has_other_tools = False
        self._has_begun = False
        """Whether the conversation has the task. Before that, there is nothing to resume."""
        self._earlier_files = sandbox.working_files
        self._run_dir: RunDir | None = None

    def _new_row_model(self, model: str) -> RowModel:
        return RowModel(
            model,
            self.client,
            model_options=self.options.model_options,
            money_left=self._money_left,
            spend=self._spend,
            keep_alive=not self.is_blocking,
            wrap=self.redactor.around,
        )

    # Conversations

    def prefix(self, mode: Mode) -> Prefix:
        prefix = prefix_for(mode, self.dispatcher.catalog, self.sandbox, self.options, self.output)
        if self.row_model and mode == "program":
            prefix.tools[0]["description"] += f"\n\n{prompt('ask_model')}"
        return prefix

    def enter(self, prefix: Prefix, files_text: str, news: list[str]) -> None:
        """Add the task to the agent's conversation, or to a new one if that can't take it.

        `news` is what has happened since the last task.
        """
        conversation = self.conversation
        self._has_begun = True
        conversation.note_files(files_text)
        is_same = self._standing_tools(prefix) == self._standing_tools(conversation.prefix)
        is_same &= users_system(prefix) == users_system(conversation.prefix)
        is_at_rest = not (conversation.is_mid_turn() or conversation.open_calls())
        if conversation.messages and conversation.was_stopped:
            conversation.say(
                prompt("task_stopped")
            )  # or the model would take up a task that the user cancelled
        if conversation.messages:
            conversation.say(*news)
        if conversation.messages and is_same and is_at_rest:
            self._announce("start")
            conversation.say(self.progress.text, files_text, *self._instructions())
        else:
            self.restart(prefix, "start")

    def restart(self, prefix: Prefix, reason: str, summary: str = "") -> None:
        """Go on in a new conversation, from the model's own `summary` or else from a transcript."""
        conversation = self.conversation
        self._hide_private_values(conversation)
        summary = summary or compaction.transcript(conversation, self.progress.window, self.progress.text)
        conversation.restart(prefix)
        self._announce(reason)
        conversation.say(self.progress.text, conversation.files_text, *self._instructions())
        if summary:
            conversation.say(prompt("so_far", summary=summary))
        if writes := self.dispatcher.writes.describe():
            conversation.say(prompt("writes_so_far", writes=writes))

    def tell(self, note: str) -> None:
        """Add a note for the model, unless a server tool is still to answer."""
        self.conversation.tell(note)

    def _announce(self, reason: str) -> None:
        prefix, self._announced = self.conversation.prefix, 0
        self.emit(ConversationStarted(prefix.mode, reason, prefix.system, prefix.tools))

    def _standing_tools(self, prefix: Prefix) -> list[Block]:
        """Those that don't depend on a task's `output_type`, which is no reason to leave a conversation."""
        finish = own_name(self.dispatcher.catalog, FINISH_TOOL)
        return [tool for tool in prefix.tools if tool.get("name") != finish]

    # Requests and replies

    def begin_request(self, conversation: Conversation) -> None:
        self._hide_private_values(conversation)
        self.save()
        self.emit(RequestStarted(self.progress.rounds + 1, conversation.messages[self._announced :]))
        self._announced = len(conversation.messages)
        conversation.note_sent()

    def _hide_private_values(self, conversation: Conversation) -> None:
        if self.redactor.names:
            conversation.rewrite_unsent(self.redactor.hide_in_blocks)

    def end_request(self, reply: Reply, duration: float) -> None:
        self.progress.usage += reply.usage
        self._spend(reply.usage.cost or 0)
        self.emit(
            ResponseFinished(
                round=self.progress.rounds + 1,
                stop_reason=reply.stop_reason,
                content=reply.content,
                window=self.progress.window,
                duration=duration,
                **asdict(reply.usage),
            )
        )

    def withdraw_pictures(self, conversation: Conversation, refusal: Exception) -> bool:
        """Take the pictures that the API refused out of the last message. Returns whether there were any."""
        withdrew = conversation.withdraw_pictures(api_errors.refused_paths(refusal))
        self._announced -= withdrew
        return withdrew

    def correct_window(self, tokens: int | None) -> None:
        self.progress.window = tokens or self.progress.window

    def count_round(self, reply: Reply) -> None:
        self.progress.rounds += 1
        # A model that has answered beside its last call may end its turn with nothing more.
        if not (reply.is_whole and reply.ends_turn and not reply.text.strip()):
            self.progress.answer = reply.text

    def add_reply(self, reply: Reply) -> None:
        self.conversation.add_reply(reply.for_history(), reply.prompt_tokens, reply.container)
        if self._owes_a_call() and self._choice().is_called_in(reply):
            self.progress.used_chosen_tool = True

    def add_program(self, run: Execution) -> None:
        self.programs.append(run)
        self.redactor.note_files_searched(
            self.sandbox.saved_files
        )  # Their values come from what was searched.
        # `AlreadyDone` is the runtime's question to the model, and classic mode would ask it too.
        if run.error is None or not any(call.outcome == "already_done" for call in run.calls.log):
            raised = run.error is not None and run.error.kind in ("exception", "crashed")
            self.progress.failed_programs = self.progress.failed_programs + 1 if raised else 0
        if run.finished and self.output:
            self.output.give(run.output)

    def count_repeats(self, digest: str) -> None:
        """Note a round's calls and results, to tell when the model goes in circles."""
        self.progress.repeats = self.progress.repeats + 1 if digest in self.progress.seen else 0
        self.progress.seen.append(digest)

    # Limits

    @property
    def usage(self) -> Usage:
        """That of the conversation and of `ask_model` together."""
        usage = self.progress.usage + self.row_model.usage if self.row_model else self.progress.usage
        return replace(usage, cost=None) if self.options.unpriced_model else usage

    def is_over_budget(self) -> bool:
        return self._money_left() <= 0

    def _money_left(self) -> float:
        budget = self.options.max_cost
        return budget.left() if isinstance(budget, Budget) else (budget or math.inf) - (self.usage.cost or 0)

    def _spend(self, cost: float) -> None:
        if isinstance(self.options.max_cost, Budget):
            self.options.max_cost.spend(cost)

    def is_paused(self) -> bool:
        """Whether calls wait for an approval that will come later."""
        return bool(self.dispatcher.pending)

    def limit_reached(self) -> StopReason | None:
        if self.progress.repeats >= _REPEATS_BEFORE_STOPPING:
            return "loop"
        if self.is_over_budget():
            return "max_cost"
        return "max_rounds" if self.progress.rounds >= self.options.max_rounds else None

    # What the task requires besides an answer: a chosen tool, and a typed output

    def tool_choice(self) -> Block:
        """The API's parameter for the next request."""
        if self.progress.rounds:
            return {"type": "auto"}
        may_force = self.facts.accepts_forcing and self.options.thinking.get("type") != "enabled"
        return self._choice().for_first_request(may_force=may_force)

    def objection_to_calls(self) -> str | None:
        """Why none of the last reply's calls may run, as none could have been made under a forced choice."""
        if self.progress.rounds == 1 and self.options.tool_choice == "none":
            return prompt("not_run", reason="Tools were off for this reply.")
        return prompt("not_run", reason=self._choice().instruction()) if self._owes_a_call() else None

    def is_finished(self) -> bool:
        """Whether a call has given the output, so that no closing reply is needed."""
        return self.output is not None and self.output.is_given and self._is_choice_met()

    def reminder(self, text: str) -> str | None:
        """What to tell a model that has ended its turn with this text, or `None` if the task is done."""
        return self.take_output(text) if self._is_choice_met() else self._choice().instruction()

    def take_output(self, text: str) -> str | None:
        """Read the text as the output, if one is still wanted. Returns what is wrong with it."""
        if self.output and not self.output.is_given:
            try:
                self.output.read_text(self.redactor.reveal_in_json(text))
            except ToolError as error:
                return f"{error}\n{self._output_instruction(self.output)}"
        return None

    def _choice(self) -> ToolChoice:
        return ToolChoice(self.options.tool_choice, self.dispatcher.catalog, self.conversation.prefix)

    def _owes_a_call(self) -> bool:
        return self._choice().wants_a_tool and not self.progress.used_chosen_tool

    def _is_choice_met(self) -> bool:
        name = self._choice().users_tool
        return name in self.dispatcher.calls.counts if name else not self._owes_a_call()

    def _instructions(self) -> list[str]:
        """What follows the task's own text."""
        texts = [self._choice().instruction()] if self._owes_a_call() else []
        if self.redactor.names:
            texts.append(prompt("private"))
        if self.output:
            texts.append(self._output_instruction(self.output))
        elif self.dispatcher.permissions.dry_run:
            texts.append(prompt("dry_run"))
        return texts

    def _output_instruction(self, output: Output) -> str:
        prefix, finish = self.conversation.prefix, own_name(self.dispatcher.catalog, FINISH_TOOL)
        if prefix.mode == "classic":
            # A conversation's tools are fixed, so an earlier task may have left no such tool, or another type's.
            offered = {tool.get("name"): tool.get("input_schema") for tool in prefix.tools}
            if offered.get(finish) == output.input_schema():
                return prompt("output_by_tool", tool=finish)
        schema = json.dumps(output.schema, ensure_ascii=False, separators=(",", ":"))
        return prompt("output_by_program" if prefix.mode == "program" else "output_by_text", schema=schema)

    # Falling back to classic mode

    def may_fall_back(self) -> bool:
        needs_programs = self.conversation.files_text or self.redactor.names
        return self.options.mode == "auto" and not needs_programs and fits_classic(self.dispatcher.catalog)

    def fall_back_if_programs_fail(self) -> None:
        is_stuck = self.progress.failed_programs >= _FAILURES_BEFORE_FALLBACK
        if is_stuck and self.may_fall_back() and self.dispatcher.calls.total < _CALLS_THAT_CLASSIC_CAN_MAKE:
            error = self.programs[-1].error
            self.fall_back(f"Three programs in a row failed. The last: {error and error.message[:300]}")

    def fall_back(self, cause: str | SandboxUnavailable) -> None:
        """Move to classic mode in the middle of a conversation."""
        self.note_fallback(cause)
        self.progress.failed_programs = self.progress.repeats = 0
        self.restart(self.prefix("classic"), "fallback")
        self.conversation.say(prompt("fell_back"))

    def note_fallback(self, cause: str | SandboxUnavailable) -> None:
        reason = cause if isinstance(cause, str) else f"No sandbox could be started. {cause}"
        self.conversation.note_fallback(reason)
        self.emit(FellBack(reason))
        warnings.warn(
            f"toolscript fell back to classic mode. {one_line(reason)}", RuntimeWarning, stacklevel=1
        )

    # Saving and resuming

    def record_in(self, run_dir: RunDir) -> None:
        """Record the task from now on, and answer its calls from what is recorded. Blocks."""
        self.dispatcher.use_journal(run_dir.journal)
        self._run_dir = run_dir
        self.emit.add(run_dir.event_recorder(self.emit.events, event_to_dict))

    def save(self, stop_reason: StopReason | None = None) -> None:
        """Commit a snapshot, if there is a `run_dir`. Raises `JournalError` if anything could not be stored."""
        self.is_done |= stop_reason == "done"
        stop_reason = "done" if self.is_done else stop_reason
        if (run_dir := self._run_dir) is not None and self._has_begun:
            new = self.programs[run_dir.programs_saved :]
            programs = [
                replace(run, output=None, files=list(map(run_dir.relative, run.files))) for run in new
            ]
            self.redactor.save_values(run_dir.top_store)
            run_dir.save(self._snapshot(run_dir) | {"stop_reason": stop_reason}, programs)

    def _snapshot(self, run_dir: RunDir) -> dict[str, Any]:
        sandbox, output = self.sandbox, self.output
        return {
            "progress": self.progress,
            "conversation": self.conversation,
            "backend": self._backend(),
            "pages": self.pages.unread,
            "calls": self.dispatcher.calls,
            "output": output.source if output and output.is_given else None,
            "files": {name: run_dir.relative(path) for name, path in sandbox.saved_files.items()},
            "unfinished": list(map(run_dir.relative, sandbox.unfinished_files)),
            "private": self.redactor.snapshot(),
            "earlier_files": {name: run_dir.relative(path) for name, path in self._earlier_files.items()},
            "working_files": {name: run_dir.relative(path) for name, path in sandbox.working_files.items()},
        }

    def restore(self, run_dir: RunDir, inputs: list[Path], *, has_other_tools: bool) -> None:
        """Take up the snapshot in a `run_dir`."""
        state, absolute = run_dir.snapshot, run_dir.absolute
        assert state is not None
        self._has_other_tools = has_other_tools
        self.progress = Progress(**state["progress"] | {"usage": Usage(**state["progress"]["usage"])})
        self.is_done = state["stop_reason"] == "done"
        self._has_begun = True
        self.conversation.restore(state["conversation"])
        self._earlier_backend = state["backend"]
        self.pages = Pages(own_name(self.dispatcher.catalog, READ_TOOL), self.redactor.hide, state["pages"])
        self.dispatcher.calls.add(Calls.from_dict(state["calls"]))
        if self.output and state["output"]:
            self.output.give_again(state["output"])
        for stored in run_dir.programs():
            revived: dict[str, Any] = {
                "error": stored["error"] and ProgramError(**stored["error"]),
                "calls": Calls.from_dict(stored["calls"]),
                "files": list(map(absolute, stored["files"])),
                "output": self.output.value if self.output and stored["finished"] else None,
            }
            self.programs.append(Execution(**stored | revived))
        self._earlier_files = {name: absolute(path) for name, path in state.get("earlier_files", {}).items()}
        self.sandbox.restore_files(
            inputs,
            {name: absolute(path) for name, path in state["files"].items()},
            list(map(absolute, state["unfinished"])),
            self._earlier_files,
        )

    def resume(self, prefix: Prefix, settled: Counter[str]) -> None:
        """Tell the model of the interruption, and how the calls that had waited were `settled`.

        If the mode, the tools or `system` have changed, go on under `prefix`.
        """
        conversation, before = self.conversation, self.conversation.prefix
        conversation.note_task_ended(finished=True)
        self._earlier_backend = None
        writes = self.dispatcher.writes.describe()
        name = "interrupted_program" if prefix.mode == "program" else "interrupted_calls"
        news = prompt(name, writes=f"Writes so far:\n{writes}" if writes else "")
        if settled:
            counts = {"made": settled["ok"], "denied": settled["denied"]}
            news = f"{prompt('approvals_settled', **counts, failed=settled.total() - sum(counts.values()))}\n{news}"
        if self._has_other_tools or (prefix.mode, users_system(prefix)) != (
            before.mode,
            users_system(before),
        ):
            self.restart(prefix, "start")
        else:
            self._announce("start")
        if calls := conversation.open_calls():
            conversation.add_user_blocks(
                [tool_result(call, [text_block(news)], is_error=True) for call in calls]
            )
        elif conversation.messages[-1]["role"] == "assistant" or self.programs or writes or settled:
            self.tell(prompt("resumed", news=news))

    # The result

    def note_job(self, text: str) -> None:
        self.progress.job = text

    def result(self, stop_reason: StopReason, job: Path | None = None) -> Result:
        return Result(
            answer=self.redactor.reveal(self.progress.answer),
            output=self.output.value if self.output else None,
            files=self.sandbox.files,
            unfinished_files=self.sandbox.unfinished_files,
            stop_reason=stop_reason,
            mode=self.conversation.prefix.mode,
            backend=self._backend(),
            fallback_reason=self.conversation.fallback_reason,
            dry_run=self.dispatcher.permissions.dry_run,
            rounds=self.progress.rounds,
            usage=self.usage,
            calls=self.dispatcher.calls,
            programs=self.programs,
            metrics=(self.row_model.usage if self.row_model else Usage()).added_to(self.emit.metrics()),
            messages=list(self.conversation.messages),
            events=self.emit.events,
            pending=self.dispatcher.pending if stop_reason == "paused" else [],
            job=job,
        )

    def _backend(self) -> str | None:
        had_sandbox = self.programs or (self.conversation.prefix.mode == "program" and self.progress.rounds)
        return self._earlier_backend or (self.sandbox.backend if had_sandbox else None)
