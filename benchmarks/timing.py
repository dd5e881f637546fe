"""Timing two ways of doing one job, in turns, so that a noisy moment hits both."""

import gc
import statistics
from collections.abc import Awaitable, Callable
from dataclasses import dataclass
from time import perf_counter

Job = Callable[[], Awaitable[object]]


@dataclass(frozen=True)
class Row:
    """Median seconds for each unit of work."""

    work: str
    backend: str
    ours: float
    peer_name: str
    peer: float

    @property
    def ratio(self) -> float:
        return self.ours / self.peer

    def markdown(self) -> str:
        cells = [self.work, self.backend, spell(self.ours), f"{spell(self.peer)} {self.peer_name}"]
        return f"| {' | '.join(cells)} | {self.ratio:.3g}× |"


HEADER = "| work | backend | toolscript | peer | ratio |\n|---|---|---|---|---|"


async def race(jobs: dict[str, Job], repeats: int = 7, *, same_result: bool = True) -> dict[str, float]:
    """Each job's median seconds, after one untimed run. Their results must be equal."""
    times: dict[str, list[float]] = {name: [] for name in jobs}
    for _ in range(repeats + 1):
        results = {}
        for name, job in jobs.items():
            if repeats < 50:
                gc.collect()
            began = perf_counter()
            results[name] = await job()
            times[name].append(perf_counter() - began)
        if same_result and len(set(map(str, results.values()))) > 1:
            raise AssertionError(f"The results differ: {results}")
    return {name: statistics.median(seconds[1:]) for name, seconds in times.items()}


def spell(seconds: float) -> str:
    for unit, scale in (("s", 1), ("ms", 1e3)):
        if seconds * scale >= 1:
            return f"{seconds * scale:.3g} {unit}"
    return f"{seconds * 1e6:.3g} µs"
