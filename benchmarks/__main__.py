"""`make bench`: every table of docs/benchmarks.md, and its chart. It takes about a quarter of an hour."""

import asyncio
import os
import platform
import subprocess
import sys
from pathlib import Path

import psutil

from benchmarks import calls, starting
from benchmarks.chart import draw
from benchmarks.timing import HEADER

BACKENDS = ["docker", "local"]
SCRIPTS = [
    "context",
    "journal",
    "footprint",
    "service",
    "judgement",
    "reading",
    "writing",
    "editing",
    "viewing",
    "sweep",
]


async def main() -> None:
    memory = psutil.virtual_memory().total / 2**30
    print(
        f"{os.cpu_count()} cores, {memory:.0f} GB, {platform.platform()}, Python {platform.python_version()}\n"
    )
    print(HEADER)
    rows = []
    for measured in (
        calls.rows([*BACKENDS, "stdio"]),
        calls.echo_rows(),
        calls.busy_rows(["docker", "stdio"]),
        starting.rows(BACKENDS),
    ):
        async for row in measured:
            rows.append(row)
            print(row.markdown(), flush=True)
    draw(rows, Path(__file__).parents[1] / "docs" / "benchmarks.png")


if __name__ == "__main__":
    asyncio.run(main())
    for script in SCRIPTS:
        print(f"\n## {script}\n", flush=True)
        subprocess.run([sys.executable, "-m", f"benchmarks.{script}"], check=True)
