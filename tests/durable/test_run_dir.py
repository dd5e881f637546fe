import asyncio
import shutil
import sqlite3
import stat
from contextlib import closing
from dataclasses import dataclass
from pathlib import Path

import pytest
from click.testing import CliRunner

from toolscript import Agent, JournalError, ModelError, Permissions, arun_program_task, run_program_task, tool
from toolscript.cli import main
from toolscript.durable.store import Store
from toolscript.testing import HttpError, ScriptedModel, call, program

ran = []


@tool(effect="read")
def look(n: int) -> dict:
    ran.append(f"look {n}")
    return {"n": n, "tags": {"a"}}


@tool(effect="write", max_calls=3)
def pay(n: int) -> int:
    ran.append(f"pay {n}")
    return n


@dataclass
class Total:
    n: int


@pytest.fixture(autouse=True)
def forget():
    ran.clear()


def arguments(script, **changes):
    model = ScriptedModel(script)
    usual = {
        "task": "Pay.",
        "tools": [look, pay],
        "run_dir": "run",
        "backend": "local",
        "client": model.client(),
    }
    return usual | {"permissions": Permissions(allow="pay")} | changes


def run(script, **changes):
    return run_program_task(**arguments(script, **changes))


def broken_off(script, **changes):
    with pytest.raises(ModelError) as caught:
        run([*script, HttpError(400)], **changes)
    return caught.value.result


def echo(request):
    return request.last_result


def test_a_resumed_task_has_its_files_calls_and_cost(backend):
    Path("in.txt").write_text("in")
    work = "a = await look(1); await pay(1)\n"
    write = "with open('made.txt', 'w') as file: file.write('made')"
    first = broken_off([program(work + write)], files=["in.txt"], backend=backend)
    shutil.move("run", "moved")

    code = (
        work
        + "await look(1); await pay(2); print(a, open('in.txt').read(), open('made.txt').read())\n"
        + write
    )
    result = run([program(code), echo], files=["in.txt"], run_dir="moved", backend=backend)
    assert result.answer.startswith("{'n': 1, 'tags': {'a'}} in made")
    assert ran == ["look 1", "pay 1", "look 1", "pay 2"]
    assert result.files == [Path("moved/outputs/made.txt").absolute()]
    assert (result.rounds, len(result.programs)) == (3, 2) and result.usage.cost > first.usage.cost > 0
    assert "variables lost" in str(result.messages)
    assert Path("moved/programs/002.py").read_text() == code


def test_a_finished_folder_returns_its_result_with_no_key():
    first = run(
        [program("print(await pay(1)); open('x', 'w').close(); finish({'n': '5'})")], output_type=Total
    )
    again = run([], output_type=Total, client=None)
    for name in (
        "answer",
        "output",
        "files",
        "stop_reason",
        "backend",
        "usage",
        "calls",
        "programs",
        "messages",
    ):
        assert getattr(again, name) == getattr(first, name)
    assert (again.output, ran, again.metrics.rounds) == (Total(5), ["pay 1"], 1)


def test_a_direct_read_whose_result_the_model_saw_runs_again_and_a_write_does_not():
    broken_off([call("look", n=1), call("pay", n=1)], mode="classic")
    run([call("look", n=1), call("pay", n=1), "Done."], mode="classic")
    assert ran == ["look 1", "pay 1", "look 1"]


def test_max_calls_holds_across_a_resume():
    broken_off([program("await pay.map([1, 2])")])
    assert "max_calls" in run([program("await pay.map([1, 2, 3, 4])"), echo]).answer
    assert ran == ["pay 1", "pay 2", "pay 3"]


def test_a_task_that_a_limit_stopped_goes_on_when_it_is_raised():
    assert run([program("1"), "So far."], max_rounds=1).stop_reason == "max_rounds"
    assert run([], max_rounds=1).answer == "So far."
    assert run(["All."], max_rounds=5).stop_reason == "done"


def test_only_the_owner_can_read_it_and_it_holds_no_key():
    with ScriptedModel([program("await look(1)"), "Done."]).serve() as url:
        import anthropic

        run([], client=anthropic.Anthropic(base_url=url, api_key="sk-private"))
    for path in [Path("run"), *Path("run").rglob("*")]:
        assert stat.S_IMODE(path.stat().st_mode) & 0o077 == 0
        assert path.is_dir() or b"sk-private" not in path.read_bytes()


@pytest.mark.parametrize(
    ("change", "named"),
    [
        ({"task": "Other."}, "task text"),
        ({"files": []}, "input files: in.txt"),
        ({"tools": [pay]}, "tools: look"),
        ({"permissions": Permissions(dry_run=True)}, "dry_run"),
        ({"output_type": Total}, "output_type"),
        ("new content", "input files: in.txt"),
    ],
)
def test_another_call_is_refused(change, named):
    Path("in.txt").write_text("in")
    broken_off([], files=["in.txt"])
    if isinstance(change, str):
        Path("in.txt").write_text(change)
    with pytest.raises(JournalError, match=f"different {named}"):
        run([], **{"files": ["in.txt"]} | (change if isinstance(change, dict) else {}))


def test_a_folder_in_use_is_refused_and_can_be_reported():
    seen = []

    async def second(request=None) -> None:
        with pytest.raises(JournalError, match="in use"):
            await arun_program_task(**arguments([], tools=[second], permissions=None))
        seen.append(await asyncio.to_thread(CliRunner().invoke, main, ["report", "run"]))

    run([program("marker = await second()"), "Done."], tools=[second], permissions=None)
    assert seen[0].exit_code == 0
    assert "marker" in Path("run/report.html").read_text()


def sql(statement):
    def change(path):
        with closing(sqlite3.connect(path)) as db, db:
            db.execute(statement)

    return change


@pytest.mark.parametrize(
    ("harm", "named"),
    [
        (sql("PRAGMA user_version = 99"), "newer toolscript"),
        (sql("UPDATE entries SET body = x'90' WHERE kind = 'outcome'"), "damaged"),
        (lambda path: path.write_bytes(path.read_bytes()[:9000]), "damaged"),
        (lambda path: path.write_bytes(b"text" * 999), "damaged"),
        (lambda path: path.write_bytes(b""), "damaged"),
        (Path.unlink, "damaged"),
    ],
)
def test_a_damaged_or_newer_journal_is_left_as_it_is(harm, named):
    broken_off([program("await pay(1)")])
    journal = Path("run/journal.sqlite3")
    harm(journal)
    before = journal.exists() and journal.read_bytes()
    with pytest.raises(JournalError, match=named):
        run([program("await pay(1)"), "Done."])
    assert (journal.exists() and journal.read_bytes(), ran) == (before, ["pay 1"])


def test_a_full_disk_stops_the_task_and_nothing_is_lost(monkeypatch):
    stores, opened = [], Store._open
    monkeypatch.setattr(Store, "_open", lambda self: (opened(self), stores.append(self)))

    @tool(effect="write")
    def send(n: int, text: str) -> None:
        if n == 2 and len(stores) == 1:
            stores[0]._db.execute("PRAGMA max_page_count = 1")
        ran.append(n)

    script = [
        program("print(await send.map([dict(n=n, text='x' * 90_000) for n in range(5)], True))"),
        "Done.",
    ]
    options = {"tools": [send], "permissions": Permissions(allow="send")}
    with pytest.raises(JournalError, match="disk is full"):
        run(script, **options)
    assert ran == [0, 1, 2]
    assert run(script, **options).stop_reason == "done"
    assert ran == [0, 1, 2, 3, 4]


def test_equal_cached_calls_share_one_result_from_the_journal():
    @tool(effect="read", cache=True)
    def rate(n: int) -> int:
        ran.append(n)
        return n

    options = {"tools": [rate], "permissions": None}
    broken_off([program("await rate(1)")], **options)
    run([program("await rate(1); await rate(1)"), "Done."], **options)
    assert ran == [1]


def test_the_user_learns_what_a_killed_program_did():
    @tool(effect="write")
    def send(n: int) -> None:
        if n == 2:
            shutil.copytree("run", "killed")

    options = {"tools": [send], "permissions": Permissions(allow="send")}
    run([program("await send.map(range(4))"), "Done."], **options)
    events = []
    broken_off([], run_dir="killed", on_event=events.append, **options)
    result = run(["Done."], run_dir="killed", **options)
    assert (result.calls.counts, result.calls.failures) == ({"send": 3}, {"send": 1})
    assert [(call.arguments, call.outcome) for call in result.calls.log] == [("n=2", "unknown")]
    assert result.calls.log[0] in events and result.metrics.tools["send"].calls == 3


def test_a_report_of_a_batch_points_to_its_tasks():
    Store("batch").close()
    done = CliRunner().invoke(main, ["report", "batch"])
    assert done.exit_code == 2 and "name one of the folders" in " ".join(done.output.split())


@pytest.mark.parametrize(
    ("before", "after", "paid"),
    [
        ("await pay(await get_debt() // 2)", "await pay(await get_debt() // 2)", [50]),
        ("await get_debt(); await pay(30)", "await pay(70); await pay(await get_debt())", [30, 70, 0]),
        ("await get_debt(); await pay(await get_debt())", "while d := await get_debt(): await pay(d)", [100]),
        ("await get_debt()", "await pay(70); await pay(await get_debt())", [70, 30]),
        ("await pay(await get_debt() - 87)", "await pay(await get_debt())", [13, 87]),
    ],
)
def test_a_resume_retraces_its_reads_until_the_world_may_have_changed(before, after, paid):
    payments = []

    def get_debt() -> int:
        return 100 - sum(payments)

    def pay(amount: int) -> None:
        payments.append(amount)
        if amount == 13:
            raise TimeoutError

    broken_off([program(before)], tools=[get_debt, pay])
    run([program(after), "Done."], tools=[get_debt, pay])
    assert payments == paid


def test_a_resume_takes_the_new_mode_and_system_and_tells_no_arguments():
    tools = [pay, tool(lambda: pay(987654), name="get_number")]
    broken_off([program("_ = await pay(await get_number())")], tools=tools, system="Be brief.")
    model = ScriptedModel(["Done."])
    run([], tools=tools, client=model.client(), mode="classic", system="Be thorough.")
    [request] = model.requests
    assert "run_python" not in request.tool_names and request.body["system"][0]["text"].endswith(
        "Be thorough."
    )
    assert "pay: 1 made" in request.text and "987654" not in str(request.body)


def test_a_resumed_second_task_has_the_files_of_the_first():
    Path("in.csv").write_text("a\n1\n")
    script = [program("open('clean.csv', 'w').write('b')"), "Cleaned.", HttpError(400)]
    with Agent(client=ScriptedModel(script).client(), backend="local") as agent, pytest.raises(ModelError):
        agent.run("Clean.", files=["in.csv"])
        agent.run("Pay.", run_dir="run")
    result = run([program("import os; sorted(os.listdir())"), "Done."], tools=[], permissions=None)
    assert result.programs[-1].value == "['clean.csv', 'in.csv']" and result.files == []


def test_the_reads_of_format_1_that_may_have_written_are_saved_writes():
    sent = []
    tools = [tool(lambda to: sent.append(to) or "sent", name="send")]
    broken_off([], tools=tools, permissions=None)
    with closing(Store("run")) as store:
        store.add("reads", ["round", "send", [{"to": "ada"}, "sent before"]])
    result = run([program("await send.map(['bob', 'ada'])"), "Done."], tools=tools, permissions=None)
    assert (sent, result.programs[-1].value) == (["bob"], "['sent', 'sent before']")
