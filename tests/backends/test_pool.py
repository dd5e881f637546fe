import subprocess
import sys
from contextlib import suppress

import psutil
import pytest

from tests.ready_tools.processes import ends
from tests.sandbox.sample_tools import TOOLS, printed
from toolscript import Limits, Pool, Sandbox, UsageError


def test_each_sandbox_is_warm_and_unused(backend):
    with Pool(1, backend=backend, limits=Limits(timeout=9)) as pool:
        for _ in range(2):
            pool.wait()
            with Sandbox(TOOLS, backend=pool) as box:
                code = (
                    "import os, sys; print('pandas' in sys.modules, os.listdir(), 'x' in dir(), await add(1))"
                )
                assert printed(box, code) == "True [] False 2"
                box.run("x = open('left', 'w')")
                assert (box.backend, box.limits.timeout) == (backend, 9)


def test_a_pool_never_ignores_a_limit():
    with Pool(1, backend="local") as pool, pytest.raises(UsageError, match="memory_mb"):
        Sandbox(backend=pool, limits=Limits(memory_mb=300)).run("1")


def test_dead_sandboxes_are_never_handed_out():
    before = set(psutil.Process().children(recursive=True))
    with Pool(3, backend="local") as pool:
        pool.wait()
        started = set(psutil.Process().children(recursive=True)) - before
        for process in started:
            with suppress(psutil.NoSuchProcess):
                process.kill()
        assert all(ends(process.pid) for process in started)
        with Sandbox(backend=pool) as box:
            assert printed(box, "print(6 * 7)") == "42"


FORKING_HOST = """
import os, sys
from toolscript import Pool, Sandbox

pool = Pool(1, backend=sys.argv[1])
if sys.argv[2] == "full":
    pool.wait()
for _ in range(2):
    if (child := os.fork()) == 0:
        box = Sandbox(backend=pool)
        print(box.run("print('secret' in dir())\\nsecret = 1").stdout, end="")
        sys.exit()
    os.waitpid(child, 0)
pool.wait()
with Sandbox(backend=pool) as box:
    print(box.run("import sys; print('secret' in dir(), 'pandas' in sys.modules)").stdout, end="")
"""


@pytest.mark.parametrize("moment", ["filling", "full"])
def test_each_forked_process_has_sandboxes_of_its_own(backend, moment):
    printed = subprocess.check_output([sys.executable, "-c", FORKING_HOST, backend, moment], timeout=200)
    assert printed == b"False\nFalse\nFalse True\n"
