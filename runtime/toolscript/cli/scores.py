"""The output of `toolscript eval`: a line for each trial, and a table of scores."""

from collections.abc import Mapping

from rich import box
from rich.table import Table
from rich.text import Text

from toolscript.evals import Scores, Trial
from toolscript.observe.text import counted, dollars, one_line, percent


def trial_line(trial: Trial) -> Text:
    return Text.assemble(
        ("pass ", "green") if trial.passed else ("FAIL ", "bold red"),
        f"{trial.mode:<8}{one_line(trial.case):<26} ",
        (f"{counted(trial.rounds, 'round')}, {counted(trial.tokens, 'token')}", "dim"),
        *((f"\n     {one_line(fault)}", "red") for fault in trial.faults),
    )


def score_table(scores: Mapping[str, Scores]) -> Table:
    table = Table("", box=box.ROUNDED, border_style="dim")
    for mode in scores:
        table.add_column(mode, justify="right")
    for name, label, show in (
        ("trials", "Cases", str),
        ("passed", "Passed", percent),
        ("answer", "Right answer", percent),
        ("tools", "Right tools", percent),
        ("arguments", "Right arguments", percent),
        ("first_try", "Passed at the first try", percent),
        ("rounds", "Mean rounds", "{:.1f}".format),
        ("tokens", "Mean tokens", "{:,.0f}".format),
        ("cost", "Mean cost", dollars),
    ):
        table.add_row(label, *(show(getattr(figures, name)) for figures in scores.values()))
    return table
