"""Files on their way out: whole, in one piece with their logs, or not reported as done."""

import asyncio
import shutil
import sqlite3
import threading
from contextlib import closing
from pathlib import Path

import pytest

from toolscript import OutputError, Sandbox, UsageError, run_batch, run_program_task, tool
from toolscript.testing import ScriptedModel, program


def rows_in(path):
    copy = shutil.copytree(path.parent, f"copy{len(list(Path().iterdir()))}")
    with closing(sqlite3.connect(Path(copy, path.name))) as database:
        return [n for (n,) in database.execute("SELECT n FROM t")]


def test_a_databases_log_goes_with_it_and_leaves_when_it_is_closed(backend):
    Path("out").mkdir(), Path("out/books.db").write_text("the user's")
    with Sandbox(backend=backend, output_dir="out") as box:
        box.run(
            "import sqlite3\ndb = sqlite3.connect('books.db', isolation_level=None)\n"
            "db.executescript('PRAGMA journal_mode=WAL; CREATE TABLE t (n); INSERT INTO t VALUES (1)')"
        )
        assert rows_in(box.saved_files["books.db"]) == [1]
        box.run("db.execute('INSERT INTO t VALUES (2)'); db.close()")
        assert rows_in(box.saved_files["books.db"]) == [1, 2]
    assert sorted(path.name for path in Path("out").iterdir()) == ["books-2.db", "books.db"]


@pytest.mark.parametrize("is_mended", [False, True])
def test_a_task_whose_file_could_not_be_saved_is_not_done(is_mended):
    def answer(request):
        Path("out").unlink() if is_mended else None
        return "Saved."

    spoil = tool(lambda: Path("out").touch(), name="spoil")
    model = ScriptedModel([program("await spoil(); open('a.csv', 'w').write('a')"), answer])
    options = {"client": model.client(), "backend": "local", "output_dir": "out/job"}
    if is_mended:
        assert [path.read_text() for path in run_program_task("Go.", [spoil], **options).files] == ["a"]
    else:
        with pytest.raises(OutputError, match=r"a\.csv could not be saved") as caught:
            run_program_task("Go.", [spoil], **options)
        assert (caught.value.result.stop_reason, caught.value.result.answer) == ("error", "Saved.")


def test_outputs_are_written_off_the_event_loop(monkeypatch):
    threads, replace = [], Path.replace
    monkeypatch.setattr(
        Path, "replace", lambda *paths: threads.append(threading.current_thread()) or replace(*paths)
    )
    with Sandbox(backend="local") as box:
        box.run("open('a.csv', 'w').write('a')")
    assert threads and threading.main_thread() not in threads


def test_an_async_listener_is_refused_or_awaited():
    heard = []

    async def listen(*arguments):
        await asyncio.sleep(0)
        heard.append(arguments[0])

    with pytest.raises(UsageError, match="on_event must be a plain function"):
        Sandbox(on_event=listen)
    run_batch(["Go."], client=ScriptedModel(["Done."]).client(), mode="classic", on_result=listen)
    assert heard == [0]
