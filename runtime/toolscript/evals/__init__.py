"""Measuring a model on cases whose right answers and right calls are known."""

from toolscript.evals.cases import SHIPPED, Case, ExpectedCall, Suite, load_suite
from toolscript.evals.scores import Scores, missed_thresholds, score
from toolscript.evals.trials import MODES, Trial, run_suite

__all__ = [
    "MODES",
    "SHIPPED",
    "Case",
    "ExpectedCall",
    "Scores",
    "Suite",
    "Trial",
    "load_suite",
    "missed_thresholds",
    "run_suite",
    "score",
]
