"""What a script may count on, though its process serves the next program too."""

import pytest

from tests.sandbox.sample_tools import printed
from toolscript import Limits, Sandbox


@pytest.mark.parametrize(
    ("code", "expected"),
    [
        ("import inspect; call = echo(1); print(inspect.iscoroutine(call), await call)", "True 1"),
        ("task = asyncio.create_task(echo(1)); print(isinstance(task, asyncio.Task), await task)", "True 1"),
        ("import io, sys; sys.stdout = io.TextIOWrapper(sys.stdout.buffer); print('wrapped')", "wrapped"),
        ("import sys; print(sys.stdout.name, sys.stdout.mode)", "<stdout> w"),
        ("import sys; sys.setrecursionlimit(30)", ""),
        ("10**5000", ""),
        ("import atexit; atexit.register(print, 3); atexit.register(print, 2); print(1)", "1\n2\n3"),
        ("import atexit; atexit.register(print, 'no'); atexit.unregister(print)", ""),
        ("import atexit; f = atexit.register(lambda: print(echo.sync(1))); raise SystemExit", "1"),
        ("import os, shutil; shutil.rmtree(os.getcwd(), ignore_errors=True)", ""),
        ("import os; os.chmod('.', 0)", ""),
        ("asyncio.get_event_loop().stop()", ""),
        ("asyncio.get_event_loop().call_later(0.001, print, 'stale')", ""),
        ("'\u2028'\ndef f(): pass\nimport inspect; print(inspect.getsource(f))", "def f(): pass"),
        ("class Reader: opener = open\nprint(Reader().opener('/dev/null').read() == '')", "True"),
    ],
)
def test_a_program_and_the_next_one(box, code, expected):
    assert printed(box, code) == expected
    assert printed(box, "import gc; gc.collect(); print(await late(2, 0.01))") == "2"


@pytest.mark.parametrize("opening", ["open('left.csv', 'w')", "pathlib.Path('left.csv').open('w')"])
def test_a_file_left_open_comes_out_whole(box, opening):
    run = box.run(
        f"import csv, pathlib; writer = None; writer = csv.writer({opening}); writer.writerow('ab')"
    )
    assert run.files[0].read_bytes() == b"a,b\r\n"


def test_exit_functions_run_after_a_failure_and_one_that_fails_stops_no_other(box):
    run = box.run("import atexit; atexit.register(print, 'saved'); atexit.register(int, 'x'); 1 / 0")
    assert (run.stdout, run.error.message) == ("saved\n", "ZeroDivisionError: division by zero")
    assert "ValueError" in run.stderr and "ZeroDivisionError" not in run.stderr
    assert box.run("import atexit; rows = [1]; atexit.register(rows.clear); rows").value == "[1]"


def test_a_threads_traceback_has_only_the_programs_lines(box):
    run = box.run("import threading\nthreading.Thread(target=lambda: half.sync(1)).start()")
    assert "1 is odd" in run.stderr and run.stderr.count("File ") == 1


def test_print_works_on_a_full_disk(backend):
    with Sandbox(backend=backend, limits=Limits(disk_mb=8)) as box:
        assert box.run("open('big', 'wb').write(bytes(9_000_000))").error.kind == "limit"
        assert printed(box, "print('still here')") == "still here"
