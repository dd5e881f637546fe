"""An agent's options, checked once."""

import difflib
import inspect
from collections.abc import Mapping, Sequence
from dataclasses import dataclass, fields
from typing import TYPE_CHECKING, Any, Literal

from toolscript.agent.budget import Budget
from toolscript.agent.models import PRICES, facts_of
from toolscript.errors import UsageError
from toolscript.events import Listener

if TYPE_CHECKING:
    from toolscript.backends import Backend
    from toolscript.dispatch.permissions import Permissions
    from toolscript.limits import Limits

_SET_BY_THE_AGENT = {"model", "messages", "system", "tools", "tool_choice", "stream"}
_TASK_KEYWORDS = {"files", "output_dir", "output_type", "run_dir"}


@dataclass(frozen=True, slots=True, kw_only=True)
class Options:
    """The keywords of `Agent`. The manual page docs/tasks.md explains each."""

    model: str = "claude-sonnet-5-6"
    client: Any = None
    system: str | None = None
    mode: Literal["auto", "program", "classic"] = "auto"
    parallel_calls: bool = True
    tool_choice: str = "auto"
    max_rounds: int = 20
    max_cost: float | Budget | None = None
    backend: "str | Backend" = "auto"
    limits: "Limits | None" = None
    packages: Sequence[str] = ()
    permissions: "Permissions | None" = None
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

    def __post_init__(self) -> None:
        cost = self.max_cost.limit if isinstance(self.max_cost, Budget) else self.max_cost
        for name, is_right, wanted in [
            ("model", isinstance(self.model, str) and self.model, "a model id"),
            ("client", self.client is None or hasattr(self.client, "with_options"), "an anthropic client"),
            ("system", isinstance(self.system, str | None), "text"),
            ("mode", self.mode in ("auto", "program", "classic"), '"auto", "program" or "classic"'),
            ("parallel_calls", isinstance(self.parallel_calls, bool), "True or False"),
            ("tool_choice", isinstance(self.tool_choice, str), '"auto", "any", "none" or a tool\'s name'),
            ("max_rounds", isinstance(self.max_rounds, int) and self.max_rounds > 0, "a whole number over 0"),
            ("max_cost", cost is None or (isinstance(cost, int | float) and cost > 0), "dollars, over 0"),
            (
                "on_event",
                _is_listener(self.on_event),
                "a plain function of one event (async code reads astream)",
            ),
            ("model_options", isinstance(self.model_options, Mapping | None), "a dict"),
        ]:
            if not is_right:
                raise UsageError(f"{name} must be {wanted}, not {getattr(self, name)!r}.")
        for name in _SET_BY_THE_AGENT.intersection(self.model_options or ()):
            raise UsageError(f"model_options can't hold {name!r}: the agent sets it, from its own options.")
        if cost is not None and facts_of(self.model).price is None:
            raise UsageError(
                f"max_cost can't be kept: no price is known for {self.model}. "
                f"Bound the task with max_rounds, or use one of {', '.join(PRICES)}."
            )


def _is_listener(on_event: object) -> bool:
    return on_event is None or (callable(on_event) and not inspect.iscoroutinefunction(on_event))


def _advice(name: str, known: list[str]) -> str:
    if name in _TASK_KEYWORDS:
        return f"It belongs to one task: agent.run(task, {name}=...)."
    guess = "".join(f"Did you mean {close!r}? " for close in difflib.get_close_matches(name, known, 1))
    return f"{guess}The options are {', '.join(known)}. Parameters of the Messages API go in model_options."
