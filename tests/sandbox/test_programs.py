import asyncio

import pytest

from tests.sandbox.sample_tools import TOOLS, printed
from toolscript import Permissions, Sandbox, Tool, UsageError, events


def test_variables_persist_past_an_exception(box):
    assert box.run("r = await add(1); 1/0").error.kind == "exception"
    assert printed(box, "print(r)") == "2"


def test_a_traceback_has_only_the_programs_lines(box):
    run = box.run("import json\ndef a(): b()\ndef b(): json.loads('{')\nawait add(1)\na()")
    assert [line.split('"')[1][:8] for line in run.error.traceback.splitlines() if 'File "' in line] == [
        "<program"
    ] * 3
    assert "json.loads('{')" in run.summary


def test_a_syntax_error_shows_no_old_output(box):
    box.run("print('a')")
    run = box.run("print('b'")
    assert (run.error.kind, run.stdout) == ("rejected", "")
    assert "line 1" in run.summary


@pytest.mark.parametrize(
    ("code", "value"), [("dict", "<class 'dict'>"), ("await add(1)", "2"), ("None", None)]
)
def test_the_last_expression(box, code, value):
    assert box.run(code).value == value


@pytest.mark.parametrize("code", ["", "raise Exception()", r"print('\ud800')", r"raise ValueError('\ud800')"])
def test_a_summary_is_never_empty_and_always_encodes(box, code):
    assert box.run(code).summary.encode()


@pytest.mark.parametrize(("code", "kind"), [("sys.exit()", None), ("sys.exit(2)", "exception")])
def test_exit_ends_only_the_program(box, code, kind):
    run = box.run(f"import sys\nkept = 1\nawait add(1)\n{code}\nprint('after')")
    assert (run.error and run.error.kind, run.stdout) == (kind, "")
    assert printed(box, "print(kept)") == "1"


def test_long_output_is_cut_and_the_rest_can_be_read(box):
    run = box.run("for n in range(5000): print('line', n)")
    assert len(run.summary) <= 6000
    assert run.summary.startswith("line 0\n") and run.summary.endswith("line 4999")
    path = run.summary.split("read the rest in ")[1].split()[0]
    assert printed(box, f"print(open({path!r}).readlines()[2500])") == "line 2500"


def test_200_mb_of_output_stays_in_the_sandbox(box):
    run = box.run("for _ in range(200): print('x' * 1_000_000)\nprint('end')")
    assert len(run.stdout) < 1_100_000 and run.stdout.endswith("end\n")
    assert "cut: 200,000,204 bytes" in run.summary


def test_the_error_survives_long_output(box):
    assert "ZeroDivisionError" in box.run("print('x' * 50_000); 1/0").summary


def test_a_closed_stdout_is_back_for_the_next_program(box):
    box.run("import sys, os; sys.stdout.close(); os.close(1); os.chdir('/')")
    assert printed(box, "print(os.getcwd() != '/')") == "True"


def test_a_crash_keeps_output_and_files_and_says_what_was_lost(box):
    run = box.run("import os\nprint('before')\nwith open('half.txt', 'w') as f: f.write('a')\nos._exit(3)")
    assert (run.error.kind, run.stdout) == ("crashed", "before\n")
    assert "variables were lost" in run.summary
    assert box.unfinished_files == run.files != []
    assert printed(box, "print(open('half.txt').read(), await add(1))") == "a 2"


def test_a_thread_is_waited_for_and_a_task_is_cancelled(box):
    code = """
import threading, time
threading.Thread(target=lambda: (time.sleep(0.05), print('thread'))).start()
async def forever():
    try: await late(1, 25)
    finally: print('cancelled')
task = asyncio.create_task(forever())
await asyncio.sleep(0)
"""
    assert printed(box, code) == "thread\ncancelled"


def test_a_shape_is_learned_once_and_holds_no_data(box):
    first, second = box.run("x = await untyped()"), box.run("x = await untyped()")
    assert "sku" in first.summary and "private-sku" not in first.summary
    assert "sku" not in second.summary


def test_calls_that_were_never_awaited_are_reported(box):
    assert "Never awaited, so not run: 2 tool calls" in box.run("calls = [add(n) for n in (1, 2)]").summary


def test_show_and_finish(box):
    run = box.run(
        "import matplotlib.pyplot as plt\nplt.plot([1, 2])\nshow(plt.gcf())\nawait finish({'n': 1})"
    )
    assert run.images[0].startswith(b"\x89PNG")
    assert (run.finished, run.output, run.value) == (True, {"n": 1}, None)
    assert not box.run("finish(1); 1/0").finished


def test_one_sandbox_serves_any_loop(box):
    async def in_a_notebook():
        first, second = await asyncio.gather(box.arun("await late(1, 0.02)"), box.arun("await add(1)"))
        return [first.value, second.value, box.run("await add(2)").value]

    assert asyncio.run(in_a_notebook()) == asyncio.run(in_a_notebook()) == ["1", "2", "3"]


def test_a_loop_that_cannot_watch_sockets(box):
    class LikeWindows(asyncio.SelectorEventLoop):
        def add_reader(self, *arguments):
            raise NotImplementedError

        add_writer = add_reader

    with asyncio.Runner(loop_factory=LikeWindows) as runner:
        assert runner.run(box.arun("len(await blob(3_000_000))")).value == "3000000"


def test_cancelling_stops_the_program_and_keeps_variables(box):
    async def cancel():
        with pytest.raises(TimeoutError):
            await asyncio.wait_for(box.arun("kept = 5\nwhile True: pass"), 1)

    asyncio.run(cancel())
    assert printed(box, "print(kept)") == "5"


def test_events_and_the_definition():
    seen = []
    with Sandbox(TOOLS, backend="local", on_event=seen.append) as box:
        box.run("print(await add(1))")
        description = box.tool_definition["description"]
    assert "async def add(a: int, b: int = 1) -> int" in description
    assert "".join(event.text for event in seen if isinstance(event, events.Printed)) == "2\n"
    assert isinstance(seen[-1], events.ProgramFinished)
    with pytest.raises(UsageError, match="closed"):
        box.run("1")


def test_closing_ends_a_running_program(backend):
    async def close_midway():
        async with Sandbox(backend=backend) as box:
            running = asyncio.create_task(box.arun("while True: pass"))
            await asyncio.sleep(0.1)
        return await asyncio.wait_for(running, 20)

    assert asyncio.run(close_midway()).error.kind == "crashed"


def test_a_cut_takes_the_routine_notes(box):
    code = """
from toolscript_guest.notes import SeriousNote, note
for n in range(150):
    note(SeriousNote('The total is wrong.') if n == 75 else f'Column {n} reads two ways, so it stays text.', f'{n}.csv')
"""
    summary = box.run(code).summary
    assert "cut" in summary and "75.csv: The total is wrong." in summary


@pytest.mark.parametrize("library", ["pandas", "polars"])
def test_a_wide_table_keeps_its_columns_as_the_last_expression(box, library):
    make = f"import {library}; wide = {library}.DataFrame({{f'column_{{n}}': [1] for n in range(30)}})\n"
    assert "column_15" in box.run(make + "wide").value
    run = box.run("print(wide)")
    assert "column_15" not in run.stdout and "lost columns" in run.summary
    assert "lost columns" not in box.run("print(wide[['column_1']])").summary


@pytest.mark.parametrize(("name", "fix"), [("polars", "toolscript[data]"), ("absent", "packages=")])
def test_a_missing_package_says_how_to_get_it(box, name, fix):
    assert fix in box.run(f"raise ModuleNotFoundError(name={name!r})").summary


def test_a_shape_is_learned_from_the_first_result_that_has_one():
    with Sandbox([Tool(name="find", function=lambda n: [{"id": 1}] * n)], backend="local") as box:
        assert "returns" not in box.run("await find(0)").summary
        assert "returns list[{'id': int}]" in box.run("await find.map([0, 1])").summary


def test_a_tools_picture_is_shown_in_the_tool_result(box):
    code = """
import io, PIL.Image
PIL.Image.new('RGB', (2, 2)).save(png := io.BytesIO(), 'png')
show({'data': png.getvalue(), 'media_type': 'image/png'})
1 / 0"""
    result = box.run(code).tool_result("id")
    assert [block["type"] for block in result["content"]] == ["text", "image"] and not result["is_error"]
    assert box.run("1 / 0").tool_result("id")["is_error"]


def test_the_whole_output_can_be_read(box):
    assert "bytes cut" in box.run("print('ab' * 3_000_000)").stdout
    assert (box.whole_output(), box.whole_output("stderr")) == ("ab" * 3_000_000 + "\n", "")


def test_a_new_task_forgets_kept_writes():
    sent = []
    send = Tool(name="send", function=lambda: sent.append(1), effect="write")
    with Sandbox([send], backend="local", permissions=Permissions(allow="send")) as box:
        box.run("await send(); 1 / 0")
        box.begin_task()
        box.run("await send()")
    assert sent == [1, 1]
