"""The rows beside Monty, as a picture."""

from pathlib import Path

from matplotlib.figure import Figure

from benchmarks.timing import Row

COLOURS = {"docker": "#3b5bdb", "local": "#74c0fc"}


def draw(rows: list[Row], path: Path) -> None:
    rows = [
        row for row in rows if row.peer_name == "Monty" and row.backend in COLOURS and "busy" not in row.work
    ]
    works = list(dict.fromkeys(row.work for row in rows))
    figure = Figure(figsize=(9, 5.2), layout="constrained")
    axes = figure.subplots()
    for offset, (backend, colour) in zip((-0.2, 0.2), COLOURS.items(), strict=True):
        ours = [row for row in rows if row.backend == backend]
        places = [works.index(row.work) + offset for row in ours]
        bars = axes.barh(places, [row.ratio - 1 for row in ours], 0.38, left=1, color=colour, label=backend)
        axes.bar_label(
            bars,
            [f"{row.ratio:#.2g}×" if row.ratio < 10 else f"{row.ratio:.0f}×" for row in ours],
            padding=3,
            fontsize=8,
        )
    axes.set(
        xscale="log", xlim=(0.004, 400), xlabel="toolscript's time ÷ Monty's (left of the line is faster)"
    )
    axes.set_yticks(range(len(works)), [work.replace("`", "") for work in works])
    axes.xaxis.set_major_formatter("{x:g}×")
    axes.axvline(1, color="black", linewidth=1)
    axes.invert_yaxis()
    axes.spines[["top", "right"]].set_visible(False)
    axes.legend(frameon=False, loc="upper right")
    figure.savefig(path, dpi=110)
