"""What a script may count on, though its process serves the next program too."""

import pytest

from tests.sandbox.sample_tools import printed


@pytest.mark.parametrize(
    ("code", "expected"),
    [
        ("import inspect; call = echo(1); print(inspect.iscoroutine(call), await call)", "True 1"),
        ("task = asyncio.create_task(echo(1)); print(isinstance(task, asyncio.Task), await task)", "True 1"),
        ("import io, sys; sys.stdout = io.TextIOWrapper(sys.stdout.buffer); print('wrapped')", "wrapped"),
        ("import sys; print(sys.stdout.name, sys.stdout.mode)", "<stdout> w"),
        ("import sys; sys.setrecursionlimit(30)", ""),
        ("'\u2028'\ndef f(): pass\nimport inspect; print(inspect.getsource(f))", "def f(): pass"),
        ("class Reader: opener = open\nprint(Reader().opener('/dev/null').read() == '')", "True"),
    ],
)
def test_a_program_and_the_next_one(box, code, expected):
    assert printed(box, code) == expected
    assert printed(box, "import gc; gc.collect(); print(await add(1))") == "2"


@pytest.mark.parametrize("opening", ["open('left.csv', 'w')", "pathlib.Path('left.csv').open('w')"])
def test_a_file_left_open_comes_out_whole(box, opening):
    run = box.run(
        f"import csv, pathlib; writer = None; writer = csv.writer({opening}); writer.writerow('ab')"
    )
    assert run.files[0].read_bytes() == b"a,b\r\n"
