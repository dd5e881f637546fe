import subprocess
import sys

import pytest

from tests.sandbox.sample_tools import TOOLS, printed
from toolscript import Limits, Sandbox, UsageError


@pytest.fixture(scope="module")
def hasty(backend, tmp_path_factory):
    limits = Limits(timeout=0.5, wall_timeout=4, max_calls=100_000, message_mb=1)
    with Sandbox(TOOLS, backend=backend, limits=limits, output_dir=tmp_path_factory.mktemp("out")) as box:
        yield box


@pytest.mark.parametrize(
    "code",
    [
        "while True: pass",
        "import time; time.sleep(60)",
        "await asyncio.sleep(60)",
        "asyncio.run(asyncio.sleep(60))",
        "while True: await asyncio.sleep(0)",
        "while True: sum(range(20000)); await echo(1)",
        "while True: sum(range(20000)); add.sync(1)",
        "t = asyncio.create_task(late(1, 25)); await asyncio.sleep(0.01)\nwhile True: pass",
    ],
)
def test_an_interrupt_keeps_variables(hasty, code):
    run = hasty.run(f"kept = {code!r}\n{code}")
    assert run.error.kind == "timeout" and "(timeout)" in run.summary
    assert printed(hasty, "print(kept, await add(1))") == f"{code} 2"


@pytest.mark.parametrize(
    "code",
    [
        "sum(range(10**12))",
        "while True:\n try: __import__('time').sleep(1)\n except BaseException: pass",
        "import threading\ndef spin():\n while True: pass\nthreading.Thread(target=spin).start()",
    ],
)
def test_what_ignores_the_interrupt_is_killed(hasty, code):
    run = hasty.run(f"lost = 1\nprint('began')\n{code}")
    assert (run.error.kind, run.stdout) == ("timeout", "began\n")
    assert "variables were lost" in run.summary
    assert printed(hasty, "print('lost' in globals())") == "False"


def test_a_file_stops_growing(hasty):
    run = hasty.run("import time\nwhile True:\n with open('log', 'a') as f: f.write('x')\n time.sleep(0.001)")
    size = run.files[0].stat().st_size
    assert printed(hasty, "import os; time.sleep(0.1); print(os.path.getsize('log'))") == str(size)


def test_waiting_for_tools_is_not_own_time(hasty):
    assert printed(hasty, "await late(1, 0.7); nap.sync(0.7); print('done')") == "done"


def test_the_wall_timeout_counts_waiting(hasty):
    run = hasty.run("await nap(20)")
    assert run.error.kind == "timeout" and "wall_timeout" in run.error.message


def test_message_size(hasty):
    for code in ("await blob(2_000_000)", "await echo(b'x' * 2_000_000)"):
        assert "message_mb" in hasty.run(code).error.message
    assert printed(hasty, "print(len(await echo.map([b'x' * 600_000] * 5)))") == "5"


def test_max_calls(backend):
    with Sandbox(TOOLS, backend=backend, limits=Limits(max_calls=5)) as box:
        run = box.run("while True:\n try: await add(1)\n except Exception: pass")
        assert (run.error.kind, run.calls.total) == ("limit", 5)
        run = box.run("await add.map(range(6))")
        assert (run.error.kind, run.calls.total) == ("limit", 0)
        assert printed(box, "print(await add.map(range(5)))") == "[1, 2, 3, 4, 5]"


def test_a_tool_that_blocks_for_good_lets_the_host_exit():
    script = """
import threading
from toolscript import Sandbox, tool
@tool(timeout=0.2)
def stuck() -> None:
    threading.Event().wait()
print(Sandbox([stuck], backend="local").run("await stuck()").error.message)
"""
    done = subprocess.run([sys.executable, "-c", script], capture_output=True, text=True, timeout=60)
    assert "timeout of 0.2 s" in done.stdout


@pytest.mark.parametrize("bad", [0, -1, "1", None, float("nan")])
def test_a_bad_limit_is_named(bad):
    with pytest.raises(UsageError, match=r"Limits\.timeout"):
        Limits(timeout=bad)
