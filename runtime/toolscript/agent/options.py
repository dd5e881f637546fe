"""An agent's options, checked once."""

import difflib
import threading
from collections.abc import Mapping, Sequence
from dataclasses import dataclass, fields
from typing import Any, Literal, TypedDict

from toolscript.agent.pricing import facts_of
from toolscript.backends import Backend
from toolscript.dispatch.permissions import Permissions
from toolscript.errors import UsageError
from toolscript.events import Listener, check_listener
from toolscript.limits import Limits

_SET_BY_THE_AGENT = {"model", "messages", "system", "tools", "tool_choice", "stream"}
_TASK_KEYWORDS = {"files", "output_dir", "output_type", "save_job"}


class Budget:
    """US dollars that several tasks share, as their `max_cost`. A plain number holds for each task."""

    def __init__(self, limit: float, spent: float = 0) -> None:
        self.limit = limit
        self.spent = spent
        self._lock = threading.Lock()

    def spend(self, cost: float) -> None:
        with self._lock:
            self.spent += cost

    def left(self) -> float:
        return self.limit - self.spent

    def used_up(self) -> bool:
        return self.left() <= 0


class AgentOptions(TypedDict, total=False):
    """The keywords that `Agent`, `run_program_task` and `run_batch` share. Any other is a `UsageError`."""

    model: str
    """Any model id. The default is "claude-sonnet-5-6"."""
    row_model: str | None
    """The model, such as "claude-haiku-5-5", behind `ask_model` in programs. Off by default: it is sent rows."""
    client: Any
    """An `anthropic` client, sync or async, the cloud ones too. It stays yours to close."""
    system: str | None
    """Your own instructions."""
    mode: Literal["auto", "program", "classic"]
    """The default, "auto", is program mode with a fallback to classic mode."""
    parallel_calls: bool
    """False is strictly one tool per turn. The default is True."""
    tool_choice: str
    """One of "auto" (the default), "any", "none" and a tool's name, for each task's first round."""
    max_rounds: int
    """Replies in one task, 20 by default. Then the model is asked once more, for its best answer."""
    max_cost: float | Budget | None
    """US dollars for one task. Past it, the model is asked once more, for its best answer."""
    backend: str | Backend
    """As for `Sandbox`."""
    limits: Limits | None
    """As for `Sandbox`."""
    packages: Sequence[str]
    """As for `Sandbox`."""
    permissions: Permissions | None
    """Which writes may run."""
    private: Sequence[str]
    """Columns of input files and fields of tools' results whose values reach the model only as placeholders."""
    search: Literal["keyword", "hybrid"]
    """How the model finds tools that are too many for the prompt. The default is "keyword"."""
    on_event: Listener | None
    """A plain function that gets each event."""
    model_options: Mapping[str, Any] | None
    """Passed to the Messages API as they are. With `betas`, requests use the beta API."""


@dataclass(frozen=True, slots=True, kw_only=True)
class Options:
    """`AgentOptions` with their defaults. Raises `UsageError` for a bad value."""

    model: str = "claude-sonnet-5-6"
    row_model: str | None = None
    client: Any = None
    system: str | None = None
    mode: Literal["auto", "program", "classic"] = "auto"
    parallel_calls: bool = True
    tool_choice: str = "auto"
    max_rounds: int = 20
    max_cost: float | Budget | None = None
    backend: str | Backend = "auto"
    limits: Limits | None = None
    packages: Sequence[str] = ()
    permissions: Permissions | None = None
    private: Sequence[str] = ()
    search: str = "keyword"
    on_event: Listener | None = None
    model_options: Mapping[str, Any] | None = None

    @classmethod
    def from_keywords(cls, keywords: Mapping[str, Any]) -> "Options":
        known = [field.name for field in fields(cls)]
        for name in keywords.keys() - known:
            raise UsageError(f"There is no option {name!r}. {_advice(name, known)}")
        return cls(**keywords)

    @property
    def thinking(self) -> Mapping[str, Any]:
        return (self.model_options or {}).get("thinking") or {}

    @property
    def unpriced_model(self) -> str | None:
        """The model or the row model, if its price isn't known."""
        return next((m for m in (self.model, self.row_model) if m and facts_of(m).price is None), None)

    def __post_init__(self) -> None:
        cost = self.max_cost.limit if isinstance(self.max_cost, Budget) else self.max_cost
        for name, is_right, wanted in [
            ("model", isinstance(self.model, str) and self.model, "a model id"),
            ("row_model", isinstance(self.row_model, str | None) and self.row_model != "", "a model id"),
            ("client", self.client is None or hasattr(self.client, "with_options"), "an anthropic client"),
            ("system", isinstance(self.system, str | None), "text"),
            ("mode", self.mode in ("auto", "program", "classic"), '"auto", "program" or "classic"'),
            ("parallel_calls", isinstance(self.parallel_calls, bool), "True or False"),
            ("tool_choice", isinstance(self.tool_choice, str), '"auto", "any", "none" or a tool\'s name'),
            ("max_rounds", isinstance(self.max_rounds, int) and self.max_rounds > 0, "a whole number over 0"),
            ("max_cost", cost is None or (isinstance(cost, int | float) and cost > 0), "dollars, over 0"),
            ("private", _is_names(self.private), "a list of names"),
            ("model_options", isinstance(self.model_options, Mapping | None), "a dict"),
        ]:
            if not is_right:
                raise UsageError(f"{name} must be {wanted}, not {getattr(self, name)!r}.")
        check_listener(self.on_event)
        for name in _SET_BY_THE_AGENT.intersection(self.model_options or ()):
            raise UsageError(f"model_options can't hold {name!r}: the agent sets it, from its own options.")
        if self.row_model and self.mode == "classic":
            raise UsageError('row_model serves programs, and classic mode has none. Use mode="auto".')
        if cost is not None and self.unpriced_model:
            raise UsageError(
                f"max_cost can't be enforced: no price is known for {self.unpriced_model}. "
                "Bound the task with max_rounds, or use a model that has a published price."
            )


def _is_names(names: object) -> bool:
    return isinstance(names, list | tuple | set) and all(
        isinstance(name, str) and name.strip() for name in names
    )


def _advice(name: str, known: list[str]) -> str:
    if name in _TASK_KEYWORDS:
        return f"It belongs to one task: agent.run(task, {name}=...)."
    guess = "".join(f"Did you mean {close!r}? " for close in difflib.get_close_matches(name, known, 1))
    return f"{guess}The options are {', '.join(known)}. Parameters of the Messages API go in model_options."
