"""Memory: an idle sandbox's, and the host's while a 1 GB file goes in and comes out."""

import os
import subprocess
import sys
import tempfile
from pathlib import Path

import psutil

from toolscript import Sandbox

ROUND_TRIP = """
import sys, time
from toolscript import Sandbox

def peak():
    return next(int(line.split()[1]) for line in open("/proc/self/status") if "VmHWM" in line) / 1024

with Sandbox(backend=sys.argv[1]) as box:
    box.run("1")
before, began = peak(), time.perf_counter()
with Sandbox(backend=sys.argv[1], files=["big.bin"], output_dir="out") as box:
    arrived = time.perf_counter()
    (path,) = box.run("import os; os.rename('big.bin', 'copy.bin')").files
    assert path.stat().st_size == 2**30
    left = time.perf_counter()
print(f"{arrived - began:.1f} s in, {left - arrived:.1f} s out | {before:.0f} MB, then {peak():.0f} MB")
path.unlink()
"""


def idle(backend: str, code: str, count: int = 4) -> float:
    """MB for each sandbox: the private memory of its supervisor and worker. Linux only."""

    def guests() -> set[psutil.Process]:
        return {
            p
            for p in psutil.process_iter(["cmdline"])
            if "toolscript_guest" in " ".join(p.info["cmdline"] or ())
        }

    before = guests()
    boxes = [Sandbox(backend=backend) for _ in range(count)]
    try:
        assert not any(box.run(code).error for box in boxes)
        return sum(process.memory_full_info().uss for process in guests() - before) / count / 2**20
    finally:
        for box in boxes:
            box.close()


def main() -> None:
    print("\n| backend | idle sandbox | with pandas | a 1 GB file | the host's peak before, and with it |")
    print("|---|---|---|---|---|")
    with tempfile.TemporaryDirectory() as folder:
        with Path(folder, "big.bin").open("wb") as file:
            file.writelines([os.urandom(2**20)] * 1024)
        for backend in ("docker", "local"):
            trip = subprocess.check_output([sys.executable, "-c", ROUND_TRIP, backend], cwd=folder, text=True)
            bare, loaded = idle(backend, "1"), idle(backend, "import pandas")
            print(f"| {backend} | {bare:.0f} MB | {loaded:.0f} MB | {trip.strip()} |")


if __name__ == "__main__":
    main()
