"""A job is killed with SIGKILL at seeded points. TOOLSCRIPT_KILLS=30 makes it the long version."""

import os
import random
import subprocess
import sys
import time
from pathlib import Path

import pytest

from tests.durable import job

KILLS = int(os.environ.get("TOOLSCRIPT_KILLS", "3"))


def numbers(name):
    return list(map(int, Path(name).read_text().split())) if Path(name).exists() else []


def kill_after(writes, *arguments):
    with subprocess.Popen([sys.executable, job.__file__, ".", *map(str, arguments)]) as process:
        while len(numbers("writes")) < writes and process.poll() is None:
            time.sleep(0.0005)
        process.kill()
    assert process.returncode in (0, -9)
    return process.returncode == -9


@pytest.mark.parametrize("mode", ["program", "classic"])
def test_no_write_is_made_twice_and_none_is_lost_in_silence(mode):
    count = 100 * KILLS if mode == "program" else 300
    points = sorted(random.Random(1).sample(range(1, count - 20), KILLS))
    kills = sum(kill_after(point, count, mode) for point in points)
    unknown = job.run(Path(), count, mode)

    made = numbers("writes")
    assert kills > 0
    assert len(made) == len(set(made))
    assert set(range(count)) - set(made) <= set(unknown) and len(unknown) <= kills
    assert numbers("requests").count(1) == 1
    assert len(numbers("requests")) <= kills + 2


ENRICHMENT = """
import os, signal, sys, time
from toolscript import run_program_task, tool
from toolscript.testing import ScriptedModel, program

log = open(sys.argv[1], "w", buffering=1)

@tool(effect="read")
async def look(n: int) -> int:
    print(n, time.monotonic(), file=log)
    if n == 50_000 and sys.argv[1] == "first":
        os.kill(os.getpid(), signal.SIGKILL)
    time.sleep(0.5 if n % 10_000 == 0 and sys.argv[1] == "first" else 0)
    return n

model = ScriptedModel([program("sum(await look.map(range(100_000)))"), "Done."])
result = run_program_task("Enrich.", [look], run_dir="run", backend="local", client=model.client())
print(result.programs[-1].value)
"""


def test_an_enrichment_killed_halfway_repeats_at_most_a_second_of_reads():
    runs = [
        subprocess.run([sys.executable, "-c", ENRICHMENT, name], capture_output=True, text=True, check=False)
        for name in ("first", "second")
    ]
    assert (runs[0].returncode, runs[1].stdout) == (-9, f"{sum(range(100_000))}\n")
    first, second = (
        dict(map(str.split, Path(name).read_text().splitlines())) for name in ("first", "second")
    )
    repeated = {int(n) for n in first.keys() & second.keys()}
    assert min(repeated) >= 30_000  # the tool pauses for half a second every 10,000 rows
