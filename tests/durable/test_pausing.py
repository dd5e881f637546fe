"""Approval that comes later, and conversations that outlast their process."""

import io
import json
import os
import signal
import subprocess
import sys
import threading
import time
from pathlib import Path

import psutil
import pytest

from toolscript import (
    Agent,
    JournalError,
    ModelError,
    Permissions,
    Sandbox,
    UsageError,
    run_batch,
    run_program_task,
    tool,
)
from toolscript.testing import HttpError, ScriptedModel, call, program

paid, asked = [], []
PAY = "done = await pay.map({}, return_exceptions=True); print([type(each).__name__ for each in done])"


@tool(effect="write")
def pay(amount: int) -> int:
    paid.append(amount)
    return amount


@tool(effect="write")
def note(text: str) -> None:
    paid.append(text)


def get_debt() -> int:
    return 100 - sum(each for each in paid if isinstance(each, int))


@pytest.fixture(autouse=True)
def forget():
    paid.clear(), asked.clear()


def options(model, answers):
    """`answers` has the approver's answer by amount. Any other is "later"."""

    def approve(requests):
        asked.append(requests)
        return [answers.get(request.arguments["amount"], "later") for request in requests]

    return {"client": model.client(), "backend": "local", "permissions": Permissions("note", approve=approve)}


def run(script, answers, **changes):
    model = ScriptedModel(script)
    return run_program_task(
        "Pay.", [pay, note, get_debt], **{"run_dir": "run"} | options(model, answers) | changes
    )


def test_exactly_the_approved_calls_run_and_a_denied_one_stays_denied(backend):
    code = "await note('begun'); open('a.txt', 'w').write('a')\n"
    code += f"try: {PAY.format([1, 2, 3, 4, 5])}\nexcept BaseException: await note('caught')"
    first = run([program(code)], {1: True, 2: False}, backend=backend)
    assert (first.stop_reason, paid, first.programs[0].error.kind) == ("paused", ["begun", 1], "paused")
    assert [request.arguments["amount"] for request in first.pending] == [3, 4, 5] and first.files

    second = run([], {3: True})
    assert [r.id for r in asked[-1]] == [r.id for r in first.pending] and paid == ["begun", 1, 3]
    assert (second.stop_reason, [r.id for r in second.pending]) == (
        "paused",
        [r.id for r in first.pending[1:]],
    )
    assert run([], {}, permissions=None).pending == second.pending

    def go_on(request):
        assert paid == ["begun", 1, 3, 5]  # before the model is asked anything
        return program(code)

    last = run([go_on, "Done."], {4: False, 5: True}, backend=backend)
    assert last.programs[-1].stdout == "['int', 'ToolError', 'int', 'ToolError', 'int']\n"
    assert (last.stop_reason, last.pending, paid, len(asked)) == ("done", [], ["begun", 1, 3, 5], 3)


def test_a_call_whose_arguments_have_changed_is_asked_about_afresh():
    first = run([program("await pay(10)")], {})
    second = run([program("await pay(11)")], {10: True})
    assert (second.stop_reason, paid) == ("paused", [10]) and second.pending[0].id != first.pending[0].id


def test_an_amount_that_was_read_before_the_pause_is_not_worked_out_anew():
    code = program("await pay(await get_debt() // 2)")
    run([code], {})
    assert run([code, "Done."], {50: True, 25: True}).stop_reason == "done" and paid == [50]


def test_classic_mode_pauses_too():
    calls = [call("pay", amount=1), call("pay", amount=1)]
    assert len(run([calls], {}, mode="classic").pending) == 2
    assert run([calls, "Done."], {1: True}, mode="classic").stop_reason == "done" and paid == [1, 1]


def test_without_a_run_dir_later_denies_and_says_why():
    result = run([program("await pay(1)"), "No."], {}, run_dir=None)
    assert result.stop_reason == "done" and "run_dir" in result.programs[0].summary and paid == []


def test_a_batchs_tasks_pause_and_go_on():
    model = ScriptedModel(
        lambda request: "Done." if "were approved" in str(request.body) else program("await pay(1)")
    )
    for answers, stop_reason in (({}, "paused"), ({1: True}, "done")):
        results = run_batch(["A.", "B."], [pay, note], run_dir="run", **options(model, answers))
        assert [result.stop_reason for result in results] == [stop_reason] * 2
    assert paid == [1, 1]


JOB = """
import json, os, signal, sys
from toolscript import Permissions, run_program_task, tool
from toolscript.testing import ScriptedModel, program

@tool(effect="write")
def pay(amount: int) -> None:
    print(amount, file=open("paid", "a"), flush=True)
    if amount == 3:
        os.kill(os.getpid(), signal.SIGKILL)

answers = json.loads(sys.argv[1])
approve = lambda requests: [answers.get(str(r.arguments["amount"]), "later") for r in requests]
rules = Permissions(approve=approve)
client = ScriptedModel([program("await pay.map([1, 2, 3, 4], return_exceptions=True)"), "Done."]).client()
result = run_program_task("Pay.", [pay], run_dir="run", client=client, backend="local", permissions=rules)
print(result.stop_reason, flush=True)
os.kill(os.getpid(), signal.SIGKILL)
"""


def test_processes_that_are_killed_at_each_step_make_each_approved_call_once():
    Path("job.py").write_text(JOB)
    decided = {"1": True, "2": False, "3": True, "4": True}
    for answers, printed in (({}, "paused\n"), (decided, ""), (decided, "done\n")):
        job = subprocess.run(
            [sys.executable, "job.py", json.dumps(answers)], capture_output=True, text=True, check=False
        )
        assert (job.returncode, job.stdout) == (-signal.SIGKILL, printed), job.stderr
    assert Path("paid").read_text().split() == ["1", "3", "4"]


def test_paused_agents_hold_no_sandbox_and_no_thread():
    model = ScriptedModel(lambda request: program("await note('x'); await pay(1)"))
    before = set(threading.enumerate()), set(psutil.Process().children(recursive=True))
    agents = [Agent([pay, note], run_dir=f"run{n}", **options(model, {})) for n in range(3)]
    assert [agent.run("Pay.").stop_reason for agent in agents] == ["paused"] * 3
    deadline = time.monotonic() + 20
    while set(threading.enumerate()) - before[0] and time.monotonic() < deadline:
        time.sleep(0.02)
    assert (
        not set(threading.enumerate()) - before[0]
        and not set(psutil.Process().children(recursive=True)) - before[1]
    )
    for agent in agents:
        agent.close()


def converse(text, script, answers=None, tools=(pay, note), files=(), **changes):
    model = ScriptedModel(script)
    with Agent(tools, run_dir="chat", **options(model, answers or {}) | changes) as agent:
        return agent.run(text, files=files), model.requests


def test_a_new_agent_has_the_history_and_all_working_files():
    Path("in.csv").write_text("a\n1\n")
    converse("First.", [program("x = 1; open('made.txt', 'w').write('m')"), "One."], files=["in.csv"])
    Path("in.csv").unlink()
    converse("Second.", ["Two."], files={"memory.csv": io.BytesIO(b"b\n2\n")})
    Path("chat").rename("moved"), Path("moved").rename("chat")
    result, requests = converse("First.", [program("import os; sorted(os.listdir())"), "Three."])
    assert result.programs[0].value == "['in.csv', 'made.txt', 'memory.csv']" and result.answer == "Three."
    assert "One." in str(requests[0].body["messages"][3]) and "variables were lost" in requests[0].text


def test_one_agent_keeps_its_variables_and_notices_another_agents_task():
    model = ScriptedModel([program("x = 41"), "One.", program("x + 1"), "Two.", "Four."])
    with Agent([pay, note], run_dir="chat", **options(model, {})) as agent:
        agent.run("First.")
        assert agent.run("Second.").programs[0].value == "42"
        converse("Third.", ["Three."])
        agent.run("Fourth.")
    assert "Three." in str(model.requests[-1].body["messages"])


def test_the_same_text_resumes_a_paused_task_and_another_denies_its_calls():
    converse("Pay.", [program("await pay(1)")])
    assert converse("Pay.", [program("await pay(1)"), "Paid."], {1: True})[0].answer == "Paid."
    converse("Pay more.", [program("await note('n'); await pay(2)")])
    result, requests = converse("Never mind.", [program("await note('n')"), "Fine."], {2: True})
    assert paid == [1, "n"] and result.stop_reason == "done" and "were denied" in requests[0].text


@pytest.mark.parametrize("change", [{"system": "Be brief."}, {"tools": [note, get_debt]}])
def test_other_tools_or_system_open_a_new_conversation_that_repeats_no_write(change):
    with pytest.raises(ModelError):
        converse("Note it.", [program("await note('n')"), HttpError(400)])
    _, requests = converse("Note it.", [program("await note('n')"), "Noted."], **change)
    assert paid == ["n"] and len(requests[0].body["messages"]) == 1 and "note: 1 made" in requests[0].text


def test_a_folder_holds_a_conversation_or_a_task():
    run(["Done."], {}, run_dir="chat")
    with pytest.raises(JournalError, match="not a conversation"):
        converse("Hello.", [])
    with (
        Agent(run_dir="other", client=ScriptedModel([]).client()) as agent,
        pytest.raises(UsageError, match="already"),
    ):
        agent.run("Hello.", run_dir="run")


def test_files_from_memory(backend):
    with Sandbox(backend=backend, files={"a.csv": b"n\n1\n", "b.csv": io.BytesIO(b"n\n2\n")}) as box:
        assert box.run("int(read_table('a.csv').n[0] + read_table('b.csv').n[0])").value == "3"
    for files in ({"../a.csv": b""}, {"a.csv": "text"}, {"a.csv": io.StringIO()}, [b"n"]):
        with pytest.raises(UsageError):
            Sandbox(files=files)


def test_the_command_line_pauses_with_its_own_exit_code_and_goes_on():
    Path("tools.py").write_text(JOB[: JOB.index("answers =")])
    model = ScriptedModel([program("await pay(1)"), "Paid.", "Hello."])
    with model.serve() as url:
        environment = os.environ | {"ANTHROPIC_BASE_URL": url, "ANTHROPIC_API_KEY": "any"}

        def chat(text, *flags):
            command = [
                sys.executable,
                "-m",
                "toolscript.cli",
                "chat",
                "--tools",
                "tools.py",
                "--run-dir",
                "chat",
            ]
            command += ["--backend", "local", *flags]
            return subprocess.run(
                command, input=text, env=environment, capture_output=True, text=True, check=False
            )

        paused = chat("Pay.", "--later")
        assert paused.returncode == 4 and "pay(amount=1)" in paused.stderr and "--allow" in paused.stderr
        done = chat("Pay.\nGreet me.", "--allow", "pay")
    assert (done.returncode, done.stdout.split(), Path("paid").read_text()) == (0, ["Paid.", "Hello."], "1\n")


def test_an_idempotent_write_that_was_approved_does_not_pause_again():
    tools, code = (
        [tool(pay.function, name="pay", effect="write", idempotent=True), note],
        program("await pay(1)"),
    )
    [request] = converse("Pay.", [code], tools=tools)[0].pending
    rules = Permissions(approve=lambda requests: [each.id == request.id or "later" for each in requests])
    assert converse("Pay.", [code, "Done."], tools=tools, permissions=rules)[0].stop_reason == "done"


def test_an_approval_outlasts_a_new_tool_and_a_denial_from_before_the_pause_holds():
    code = program("for n in (1, 2):\n    try: await pay(n)\n    except ToolError: pass")
    upload = {"a.csv": io.BytesIO(b"n\n1\n")}
    converse("Pay.", [code], {1: False}, files=upload)
    result, _ = converse(
        "Pay.", [code, "Done."], {1: True, 2: True}, tools=(pay, note, get_debt), files=upload
    )
    assert (result.stop_reason, paid) == ("done", [2])


def test_a_write_behind_one_that_was_put_off_waits_for_it():
    assert (
        run([program("await asyncio.gather(pay(1), note('paid'))")], {}).stop_reason == "paused"
        and paid == []
    )


class Table:
    def __init__(self):
        self.rows = []

    @tool(effect="write")
    def insert(self, row: str) -> None:
        self.rows.append(row)

    @tool(effect="destructive")
    def clear(self, table: str) -> None:
        self.rows.clear()

    @tool(effect="write")
    def remove(self, row: str) -> None:
        self.rows.remove(row)

    def run(self, *script, answer=True):
        permissions = Permissions("insert", approve=lambda requests: answer)
        tools, client = [self.insert, self.clear, self.remove], ScriptedModel(script).client()
        return run_program_task(
            "Load.", tools, run_dir="run", backend="local", permissions=permissions, client=client
        )


@pytest.mark.parametrize("first", ["1 / 0", ""])
@pytest.mark.parametrize("tidying", ["await clear('t')", "await remove('a')"])
@pytest.mark.parametrize("breaks", ["a pause", "an error", "two errors"])
def test_a_write_that_a_later_program_undid_is_in_doubt_after_a_resume(first, tidying, breaks):
    table, script = Table(), [program(f"await insert('a')\n{first}"), program(tidying)]
    if breaks == "a pause":
        assert table.run(*script, answer="later").stop_reason == "paused"
    for each in {"a pause": [], "an error": [script], "two errors": [script[:1], script[1:]]}[breaks]:
        with pytest.raises(ModelError):
            table.run(*each, HttpError(400))
    result = table.run(program("await insert('a')"), "Done.")
    assert table.rows == [] and "AlreadyDone" in result.programs[-1].summary


@pytest.mark.parametrize(
    ("before", "after", "is_refused"),
    [
        (["sql('INSERT a')", "sql('DELETE a')"], "sql('INSERT a')", True),
        (["add('a')", "drop('a')"], "add('a')", True),
        (["add('a')", "drop('a')", "add.again('a')", "drop('a')"], "add('a')", True),
        (["add('a')", "drop('a')", "add.again('a')"], "add('a')", False),
        (["add('a')", "add('b')", "sql('INSERT c')"], "add('a')", False),
    ],
)
def test_a_resume_reuses_a_clean_programs_write_only_if_it_still_stands(before, after, is_refused):
    made = []
    tools = [
        tool(lambda text: made.append(text), name=name, effect="write", idempotent=name == "drop")
        for name in ("sql", "add", "drop")
    ]
    options = {"run_dir": "run", "backend": "local", "permissions": Permissions("*")}
    script = [*(program(f"await {call}") for call in before), HttpError(400)]
    with pytest.raises(ModelError):
        run_program_task("Load.", tools, client=ScriptedModel(script).client(), **options)
    client = ScriptedModel([program(f"await {after}"), "Done."]).client()
    summary = run_program_task("Load.", tools, client=client, **options).programs[-1].summary
    assert len(made) == len(before) and ("AlreadyDone" in summary) == is_refused


def test_a_program_that_pauses_at_each_write_reuses_them_all():
    table = Table()
    job = program(
        "await insert('a'); await insert('b'); await remove('a'); await clear('t'); await insert('c')"
    )
    answers = iter(["later", True, "later", True])
    permissions = Permissions("insert", approve=lambda requests: next(answers))
    options = {"run_dir": "run", "backend": "local", "permissions": permissions}
    client = ScriptedModel([job, job, job, "Done."]).client()
    tools = [table.insert, table.clear, table.remove]
    results = [run_program_task("Load.", tools, client=client, **options) for _ in range(3)]
    assert [result.stop_reason for result in results] == ["paused", "paused", "done"]
    assert results[-1].programs[-1].error is None and table.rows == ["c"]
