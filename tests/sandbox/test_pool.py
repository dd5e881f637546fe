import pytest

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
