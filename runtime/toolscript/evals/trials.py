"""Running cases, each in a fresh agent."""

from collections.abc import Iterator, Sequence
from contextlib import closing
from dataclasses import dataclass
from tempfile import TemporaryDirectory
from typing import Any

from toolscript.agent.agent import run_program_task
from toolscript.agent.result import Result
from toolscript.dispatch.permissions import Permissions
from toolscript.errors import ModelError, UsageError
from toolscript.evals.cases import Case, Suite
from toolscript.evals.checks import CallCheck, answer_faults
from toolscript.prompts import prompt
from toolscript.tools.catalog import Catalog

MODES = ("program", "classic")


@dataclass(frozen=True, slots=True)
class Trial:
    """The outcome of one case in one mode.

    Attributes:
        case: The case's name.
        mode: "program" or "classic".
        passed: Whether `answer`, `tools` and `arguments` all hold.
        answer: Whether the answer was right.
        tools: Whether the expected tools were called, and no barred one.
        arguments: Whether the expected calls were made, as often as expected.
        first_try: Whether it passed with no failed program, and no call that was denied or badly made.
        rounds: Rounds of the model.
        tokens: Tokens read and written.
        cost: In US dollars, if the model's price is known.
        duration: In seconds.
        faults: Why it didn't pass.
    """

    case: str
    mode: str
    passed: bool
    answer: bool
    tools: bool
    arguments: bool
    first_try: bool
    rounds: int
    tokens: int
    cost: float | None
    duration: float
    faults: list[str]


def run_suite(
    suite: Suite, *, modes: Sequence[str] = MODES, permissions: Permissions | None = None, **options: Any
) -> Iterator[Trial]:
    """Run each case in each mode, and yield its trial. `options` are those of `Agent`.

    Classic mode reads no files, so it skips the cases that have some. An API error fails its trial, unless
    the API has not answered once: then it is raised.
    """
    permissions = permissions or Permissions()
    plan = [(case, mode) for case in suite.cases for mode in modes if not (case.files and mode == "classic")]
    if not plan:
        raise UsageError("There is nothing to run: classic mode skips cases with files. Use program mode.")
    with closing(Catalog(suite.tools)) as catalog:
        catalog.open()
        for case in suite.cases:
            _check_names(case, catalog)
        for number, (case, mode) in enumerate(plan):
            check = CallCheck(case.calls)
            try:
                result, faults = (
                    _run(case, suite.tools, _for_case(permissions, case, check), options | {"mode": mode}),
                    [],
                )
            except ModelError as error:
                if number == 0 and not error.result.metrics.rounds:
                    raise
                result, faults = error.result, [str(error)]
            yield _judge(case, mode, result, check, faults)


def _check_names(case: Case, catalog: Catalog) -> None:
    if unknown := sorted({call.tool for call in case.calls} - catalog.tools.keys()):
        raise UsageError(f"Case {case.name!r} expects calls of {unknown[0]!r}, but no tool has that name.")
    try:
        Permissions(allow=case.allow).check(catalog)
    except UsageError as error:
        raise UsageError(f"Case {case.name!r}: {error}") from error


def _for_case(given: Permissions, case: Case, check: CallCheck) -> Permissions:
    return Permissions([*given.allow, *case.allow], [*check.rules, *given.deny], given.approve, given.dry_run)


def _run(case: Case, tools: list[Any], permissions: Permissions, options: dict[str, Any]) -> Result:
    task = f"{case.task.strip()}\n\n{prompt('eval_answer')}"
    with TemporaryDirectory(prefix="toolscript-eval-") as outputs:
        return run_program_task(
            task, tools, files=case.files, output_dir=outputs, permissions=permissions, **options
        )


def _judge(case: Case, mode: str, result: Result, check: CallCheck, faults: list[str]) -> Trial:
    metrics = result.metrics
    done = result.stop_reason == "done"
    answer = faults or (answer_faults(case, result.answer) if done else [f"stopped at {result.stop_reason}"])
    tools, arguments = check.tool_faults(result.calls), check.argument_faults(result.calls)
    passed = not (answer or tools or arguments)
    had_failures = metrics.failed_programs or any(
        tool.failed > tool.errors for tool in metrics.tools.values()
    )
    return Trial(
        case=case.name,
        mode=mode,
        passed=passed,
        answer=not answer,
        tools=not tools,
        arguments=not arguments,
        first_try=passed and not had_failures,
        rounds=result.rounds,
        tokens=metrics.prompt_tokens + metrics.output_tokens,
        cost=metrics.cost,
        duration=metrics.duration,
        faults=answer + (tools or arguments),
    )
