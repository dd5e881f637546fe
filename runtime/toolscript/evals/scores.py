"""Trials summed up by mode, and held against thresholds."""

from collections.abc import Iterable, Mapping
from dataclasses import dataclass
from statistics import fmean

from toolscript.evals.trials import Trial


@dataclass(frozen=True, slots=True)
class Scores:
    """One mode's trials. `passed` to `first_try` are shares of them, and the rest are means."""

    trials: int
    passed: float
    answer: float
    tools: float
    arguments: float
    first_try: float
    rounds: float
    tokens: float
    cost: float | None


def score(trials: Iterable[Trial]) -> dict[str, Scores]:
    """Return the scores of each mode."""
    by_mode: dict[str, list[Trial]] = {}
    for trial in trials:
        by_mode.setdefault(trial.mode, []).append(trial)
    return {mode: _means(group) for mode, group in by_mode.items()}


def missed_thresholds(
    scores: Mapping[str, Scores], at_least: Mapping[str, float], at_most: Mapping[str, float]
) -> list[str]:
    """Say which scores, in any mode, are out of bounds. A cost that isn't known misses its bound."""
    missed = []
    for mode, figures in scores.items():
        for bounds, side, sign in ((at_least, "under", -1), (at_most, "over", 1)):
            for name, bound in bounds.items():
                if (value := getattr(figures, name)) is None:
                    missed.append(f"{mode} mode: {name} is not known")
                elif sign * (value - bound) > 0:
                    missed.append(f"{mode} mode: {name} is {value:g}, {side} {bound:g}")
    return missed


def _means(trials: list[Trial]) -> Scores:
    names = ("passed", "answer", "tools", "arguments", "first_try", "rounds", "tokens")
    means = {name: fmean(getattr(trial, name) for trial in trials) for name in names}
    costs = [trial.cost for trial in trials if trial.cost is not None]
    return Scores(trials=len(trials), cost=fmean(costs) if costs else None, **means)
