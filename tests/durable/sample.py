"""The jobs behind the stored samples. `python sample.py FOLDER` makes a new format's, which are then never changed."""

import os
import signal
import subprocess
import sys
from contextlib import chdir
from dataclasses import dataclass
from datetime import date
from decimal import Decimal
from pathlib import Path

from toolscript import Permissions, run_batch, run_program_task, tool
from toolscript.durable.store import Store
from toolscript.testing import ScriptedModel, program

ran = []
FIRST = """
print(await look(1), await pay(1, Decimal('9.50')))
with open('notes.txt', 'w') as file: file.write('kept')
"""
SECOND = "await pay(2, 1); await pay(3, 1)"


@dataclass
class Total:
    amount: Decimal


@tool(effect="read")
def look(n: int) -> dict:
    ran.append(f"look {n}")
    return {"day": date(2026, 1, 31), "tags": {"a"}, n: (2**70, b"x")}


@tool(effect="write")
def pay(n: int, amount: Decimal) -> Decimal:
    if n == 3 and sys.argv[-1] == "die":
        os.kill(os.getpid(), signal.SIGKILL)
    ran.append(f"pay {n}")
    return amount


def options(script):
    return {
        "client": ScriptedModel(script).client(),
        "backend": "local",
        "permissions": Permissions(allow="pay"),
    }


def task(run_dir, script, **more):
    return run_program_task("Pay.", [look, pay], files=["in.csv"], run_dir=run_dir, **options(script), **more)


def batch(script):
    return run_batch(["One.", "Two."], [look, pay], run_dir="batch", concurrency=1, **options(script))


if __name__ == "__main__":
    first = program(f"from decimal import Decimal{FIRST}")
    with chdir(sys.argv[1]):
        Path("in.csv").write_text("n\n1\n")
        if sys.argv[-1] == "die":
            task("killed", [first, program(SECOND)])
        task("finished", [first, program("finish({'amount': Decimal('9.50')})")], output_type=Total)
        batch(["First.", "Second."])
        subprocess.run([sys.executable, __file__, ".", "die"], check=False)
        Store("killed").close()
        for lock in Path().rglob("lock"):
            lock.unlink()
