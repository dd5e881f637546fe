"""Which calls run, which are refused, and which wait for a person."""

import inspect
import logging
import secrets
from collections.abc import Awaitable, Callable, Iterable, Sequence
from dataclasses import dataclass, field
from fnmatch import fnmatchcase
from typing import Any

from toolscript.errors import UsageError
from toolscript.tools.catalog import Catalog

logger = logging.getLogger("toolscript")

Decision = bool | str | Sequence[bool | str]


@dataclass(frozen=True, slots=True)
class ApprovalRequest:
    """One call that waits for a decision.

    Attributes:
        tool: The tool's name.
        arguments: The validated arguments, with their defaults.
        effect: The tool's declared effect.
        id: No other request has it. A request that was put off with "later" keeps it.
    """

    tool: str
    arguments: dict[str, Any]
    effect: str | None
    id: str = field(default_factory=lambda: secrets.token_hex(16), compare=False)


@dataclass(frozen=True, slots=True)
class Rule:
    """Matches some calls, for `Permissions`.

    Attributes:
        glob: A tool's name or its name in programs, perhaps with `*` and `?`.
        when: A plain function of the dict of validated arguments. If it raises, the call isn't let through.
    """

    glob: str
    when: Callable[[dict[str, Any]], object] | None = None

    def __post_init__(self) -> None:
        if not isinstance(self.glob, str):
            raise UsageError(f"A rule begins with a tool's name or a glob, not {self.glob!r}.")
        if not (self.when is None or callable(self.when)) or inspect.iscoroutinefunction(self.when):
            raise UsageError(f"when must be a plain function of the arguments, not {self.when!r}.")

    def matches(self, *names: str) -> bool:
        return any(name == self.glob or fnmatchcase(name, self.glob) for name in names)

    def holds(self, arguments: dict[str, Any], *, on_error: bool) -> bool:
        try:
            verdict = self.when is None or self.when(arguments)
            if inspect.isawaitable(verdict):  # it would count as true
                raise TypeError("a rule's answer is not awaited: use approve for that")
            return bool(verdict)
        except Exception:
            logger.exception("The rule for %r raised, so it does not let this call through.", self.glob)
            return on_error


class Permissions:
    """The rules for tools that write. Deny wins.

    Args:
        allow: Names, globs and `Rule`s for the calls that run unasked.
        deny: The same for the calls that never run.
        approve: A function, sync or async, that gets all the `ApprovalRequest`s now waiting. It returns True,
            False, "always", "later", or a list with one of those for each. Anything else denies. "later" pauses
            a task that has a `run_dir`.
        dry_run: Record writes, and run none.
    """

    def __init__(
        self,
        allow: Iterable[str | Rule] = (),
        deny: Iterable[str | Rule] = (),
        approve: Callable[[list[ApprovalRequest]], Decision | Awaitable[Decision]] | None = None,
        dry_run: bool = False,
    ) -> None:
        if approve is not None and not callable(approve):
            raise UsageError(f"approve must be a function of the waiting calls, not {approve!r}.")
        self.allow = _rules(allow)
        self.deny = _rules(deny)
        self.approve = approve
        self.dry_run = dry_run

    def with_approver(self, approve: Callable[[list[ApprovalRequest]], Any] | None) -> "Permissions":
        return Permissions(self.allow, self.deny, approve, self.dry_run)

    def rules_for(self, name: str, catalog: Catalog) -> tuple[list[Rule], list[Rule]]:
        """A tool's allow and deny rules. One that was renamed for a clash is still denied by its own name."""
        names = name, catalog.alias(name)
        allow = [rule for rule in self.allow if rule.matches(*names)]
        return allow, [rule for rule in self.deny if rule.matches(*names, catalog.listed_name(name))]

    def check(self, catalog: Catalog) -> None:
        """Raise `UsageError` for a rule that matches no tool, or a dry run that might write."""
        for rule in self.allow + self.deny:
            if not any(rule.matches(name, catalog.alias(name)) for name in catalog.tools):
                raise UsageError(
                    f"The permission rule {rule.glob!r} matches no tool. Correct it or remove it. "
                    f"The tools are: {_listed(list(catalog.tools))}."
                )
        if self.dry_run and (unsure := [name for name, tool in catalog.tools.items() if tool.effect is None]):
            raise UsageError(
                f"dry_run can't tell whether these tools write: {_listed(unsure)}. "
                'Declare an effect for each: @tool(effect="read"), "write" or "destructive".'
            )


def _rules(rules: Iterable[str | Rule]) -> list[Rule]:
    given = [rules] if isinstance(rules, str | Rule) else list(rules)
    for rule in given:
        if not isinstance(rule, str | Rule):
            raise UsageError(f"A permission rule is a tool's name, a glob or a Rule, not {rule!r}.")
    return [Rule(rule) if isinstance(rule, str) else rule for rule in given]


def _listed(names: list[str]) -> str:
    return ", ".join(names[:20]) + (", …" if len(names) > 20 else "") or "none"
