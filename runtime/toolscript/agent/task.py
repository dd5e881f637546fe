"""One task under way: its state, and the parts that it works with."""

from collections.abc import Callable
from dataclasses import dataclass, field

from toolscript.agent.budget import Budget
from toolscript.agent.client import Client
from toolscript.agent.conversation import Conversation
from toolscript.agent.models import ModelFacts
from toolscript.agent.options import Options
from toolscript.agent.output import Output
from toolscript.agent.pages import Pages
from toolscript.agent.result import Result, StopReason, Usage
from toolscript.dispatch.dispatcher import Dispatcher
from toolscript.observe.watch import Watch
from toolscript.sandbox.execution import Execution
from toolscript.sandbox.sandbox import Sandbox


@dataclass(slots=True, kw_only=True)
class Progress:
    """A task's state, as JSON data. With the `Conversation`, it is all that the loop needs to go on."""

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


@dataclass(slots=True, kw_only=True)
class Task:
    progress: Progress
    conversation: Conversation
    options: Options
    facts: ModelFacts
    client: Client
    dispatcher: Dispatcher
    sandbox: Sandbox
    emit: Watch
    output: Output | None
    pages: Pages
    programs: list[Execution] = field(default_factory=list)
    announced: int = 0
    """How many of the conversation's messages this task's events have held."""
    backend: str | None = None
    """What ran the task before it was resumed."""
    save: Callable[[], None] = lambda: None
    """Commits the task's state, if it has a `run_dir`."""

    def spend(self, usage: Usage) -> None:
        self.progress.usage += usage
        if isinstance(self.options.max_cost, Budget):
            self.options.max_cost.spend(usage.cost or 0)

    def is_over_budget(self) -> bool:
        budget = self.options.max_cost
        if isinstance(budget, Budget):
            return budget.used_up()
        return budget is not None and (self.progress.usage.cost or 0) >= budget

    def backend_used(self) -> str | None:
        had_sandbox = self.programs or (self.conversation.prefix.mode == "program" and self.progress.rounds)
        return self.backend or (self.sandbox.backend if had_sandbox else None)

    def result(self, stop_reason: StopReason) -> Result:
        return Result(
            answer=self.progress.answer,
            output=self.output.value if self.output else None,
            files=list(self.sandbox.files),
            unfinished_files=list(self.sandbox.unfinished_files),
            stop_reason=stop_reason,
            mode=self.conversation.prefix.mode,
            backend=self.backend_used(),
            fallback_reason=self.conversation.fallback_reason,
            dry_run=self.dispatcher.permissions.dry_run,
            rounds=self.progress.rounds,
            usage=self.progress.usage,
            calls=self.dispatcher.calls,
            programs=self.programs,
            metrics=self.emit.metrics(),
            messages=list(self.conversation.messages),
            events=self.emit.events,
        )
