"""`toolscript eval`"""

import math
import sys
from dataclasses import asdict
from pathlib import Path
from typing import Any

import click

from toolscript.cli import options as shared
from toolscript.cli.exits import Exit

_SHARES = ("passed", "answer", "tools", "arguments", "first_try")
_MEANS = ("rounds", "tokens", "cost")


class _Bound(click.ParamType[tuple[str, float]]):
    name = "score=n"

    def __init__(self, scores: tuple[str, ...], most: float) -> None:
        self._scores = click.Choice(scores)
        self._most = most

    def convert(
        self, value: str, param: click.Parameter | None, ctx: click.Context | None
    ) -> tuple[str, float]:
        score, _, text = value.partition("=")
        score, bound = self._scores.convert(score, param, ctx), click.FLOAT(text, param, ctx)
        if not 0 <= bound <= self._most:
            self.fail(f"{text} is not a number from 0 to {self._most}.", param, ctx)
        return score, bound


@click.command("eval")
@click.argument("cases", type=shared.FILE, required=False)
@click.option("--case", "globs", multiple=True, metavar="GLOB", help="Run only these cases. Repeatable.")
@click.option("--mode", type=click.Choice(["program", "classic"]), help="Run only this mode.")
@click.option(
    "--min",
    "at_least",
    type=_Bound(_SHARES, 1),
    multiple=True,
    default=["passed=1"],
    show_default=True,
    help=f"Fail if a share is lower: {', '.join(_SHARES)}. Repeatable.",
)
@click.option(
    "--max",
    "at_most",
    type=_Bound(_MEANS, math.inf),
    multiple=True,
    help=f"Fail if a mean is higher: {', '.join(_MEANS)}. Repeatable.",
)
@shared.tool_options
@shared.model_options
@shared.sandbox_options
@shared.json_option
def eval_(
    cases: Path | None,
    globs: tuple[str, ...],
    mode: str | None,
    at_least: tuple[tuple[str, float], ...],
    at_most: tuple[tuple[str, float], ...],
    as_json: bool,
    **options: Any,
) -> None:
    """Score Claude on cases with known answers.

    CASES is a TOML file. Without it, the cases that come with toolscript are run.
    """
    import logging

    from toolscript import evals
    from toolscript.cli.progress import Progress
    from toolscript.cli.scoreboard import score_table, trial_line
    from toolscript.cli.terminal import open_terminal, plain

    logging.getLogger("toolscript.events").disabled = True  # Some cases fail calls on purpose: no alerts.
    setup = shared.Setup(**options)
    with open_terminal(as_json) as terminal:
        loaded = evals.load_suite(cases or evals.SHIPPED).only(globs or ["*"])
        suite = evals.Suite(loaded.cases, loaded.tools + setup.tools())
        modes, trials = [mode] if mode else evals.MODES, []
        records = terminal.partial_result.setdefault("trials", [])
        with Progress(terminal) as progress:
            settings = setup.for_agent()
            settings.update(permissions=setup.permissions(), on_event=progress)
            for trial in evals.run_suite(suite, modes=modes, **settings):
                trials.append(trial)
                records.append(asdict(trial))
                terminal.say(trial_line(trial))
        scores = evals.score(trials)
        missed = evals.missed_thresholds(scores, dict(at_least), dict(at_most))
        data = {"scores": {name: asdict(figures) for name, figures in scores.items()}, "missed": missed}
        terminal.result(score_table(scores), data | {"trials": records})
        for miss in missed:
            terminal.say(plain(f"Missed in {miss}.", "bold red"))
    sys.exit(Exit.FAILED if missed else Exit.DONE)
