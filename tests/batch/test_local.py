import json
import signal
import subprocess
import threading
from pathlib import Path

import pytest

from tests.batch.scripts import calls, obedient, obey
from tests.cli.driving import COMMAND, environment, serving, toolscript
from toolscript import (
    Docker,
    JournalError,
    ModelError,
    Permissions,
    SandboxUnavailable,
    UsageError,
    run_batch,
    tool,
)
from toolscript.testing import ScriptedModel


def classic():
    return {"client": obedient().client(), "mode": "classic"}


def test_each_task_has_a_new_sandbox_and_a_folder_of_its_own():
    code = "import os; print(os.listdir(), 'x' in globals()); x = open('a.txt', 'w').write('%d')"
    tasks = [f"run {code % n}" for n in range(2)]
    results = run_batch(tasks, client=obedient().client(), backend="local", concurrency=1)
    assert [result.programs[0].stdout for result in results] == ["[] False\n"] * 2
    assert [result.files[0].read_text() for result in results] == ["0", "1"]
    assert len(list(Path("toolscript-output").iterdir())) == 1


def test_exactly_so_many_tasks_run_at_once():
    together, inside, peaks = threading.Barrier(3), [], []

    @tool(effect="read")
    def meet() -> int:
        inside.append(None)
        peaks.append(len(inside))
        together.wait(20)
        inside.pop()
        return 1

    results = run_batch([calls("meet")] * 9, [meet], concurrency=3, **classic())
    assert [result.answer for result in results] == ["1"] * 9
    assert max(peaks) == 3


def test_a_busy_task_takes_turns_with_the_others_at_a_tool():
    served = threading.Event()

    @tool(concurrency=1)
    def poll(waiting: bool) -> bool:
        if not waiting:
            served.set()
        return served.is_set()

    spin = "any(await poll.map([{'waiting': True}] * 2000))"
    tasks = [f"run while not {spin}: pass", "run await poll(False)"]
    results = run_batch(tasks, [poll], client=obedient().client(), backend="local")
    assert [result.programs[0].error for result in results] == [None, None]


@pytest.mark.parametrize(
    ("keywords", "message"),
    [
        ({"tasks": "say hi"}, "must be a list"),
        ({"tasks": ["say hi", {"task": "say hi", "file": "a"}]}, "Task 2 .* key 'file'"),
        ({"tasks": [3]}, "Task 1 .* text"),
        ({"concurrency": 0}, "concurrency"),
        ({"executor": "dask"}, "executor"),
        ({"max_round": 3}, "max_rounds"),
        ({"files": ["gone.csv"]}, "does not exist"),
        ({"output_type": object()}, "output_type"),
        ({"limits": {"timeout": 1}}, "Limits"),
        ({"backend": "podman", "mode": "auto"}, "backend"),
        ({"permissions": Permissions(allow=["missing"])}, "matches no tool"),
        ({"client": None}, "No Anthropic API key"),
    ],
)
def test_a_fault_of_every_task_is_raised_before_any_request(keywords, message):
    model = obedient()
    with pytest.raises(UsageError, match=message):
        run_batch(**{"tasks": ["say hi"] * 5, "client": model.client(), "mode": "classic"} | keywords)
    assert not model.requests


def test_no_sandbox_is_raised_only_where_tasks_need_one(monkeypatch, tmp_path):
    monkeypatch.setenv("DOCKER_HOST", f"unix://{tmp_path}/absent.sock")
    options = {"client": obedient().client(), "backend": Docker()}
    with pytest.raises(SandboxUnavailable):
        run_batch(["say hi"], mode="program", **options)
    with_file = {"task": "say no", "files": __file__}
    with pytest.raises(SandboxUnavailable):
        run_batch([with_file] * 2, **options)
    with pytest.warns(match="fell back"):
        failed, plain = run_batch([with_file, "say hi"], **options)
    assert isinstance(failed, SandboxUnavailable)
    assert plain.mode == "classic"


@pytest.mark.parametrize("status", [400, 403, 429, 500, 529])
def test_the_same_failure_of_the_first_tasks_costs_the_others_nothing(status):
    client = obedient().client().with_options(max_retries=0)
    *failed, last = run_batch([f"fail {status}"] * 8 + ["say hi"], client=client, mode="classic")
    assert [type(error) for error in failed] == [ModelError] * 8
    assert last.answer == "hi"


def test_the_same_mistake_in_the_first_tasks_costs_the_others_nothing():
    Path("a.txt").touch()
    *failed, last = run_batch([{"task": "say no", "files": "a.txt"}] * 3 + ["say hi"], **classic())
    assert [type(error) for error in failed] == [UsageError] * 3
    assert last.answer == "hi"


def test_a_first_request_that_stalls_does_not_hold_up_the_others(monkeypatch):
    monkeypatch.setattr("toolscript.batch.scheduler._PATIENCE", 0.05)
    other_has_ended = threading.Event()

    def stalling(request):
        return "two" if "Second" in str(request.body["messages"]) else str(other_has_ended.wait(10))

    options = {"client": ScriptedModel(stalling).client(), "on_result": lambda *_: other_has_ended.set()}
    results = run_batch(["First", "Second"], mode="classic", **options)
    assert [result.answer for result in results] == ["True", "two"]


def test_a_run_dir_belongs_to_one_batch_at_a_time():
    def intrude() -> str:
        with pytest.raises(JournalError, match="in use"):
            run_batch(tasks, [intrude], run_dir="run", **classic())
        return "refused"

    tasks = ["say one", calls("intrude")]
    assert "refused" in run_batch(tasks, [intrude], run_dir="run", **classic())[1].answer
    with pytest.raises(JournalError, match="different task 1"):
        run_batch(tasks[::-1], [intrude], run_dir="run", **classic())
    with pytest.raises(JournalError, match="different tools"):
        run_batch(tasks, run_dir="run", **classic())


def test_results_share_one_copy_of_the_prefix():
    first, second = run_batch(["say a", "say b"], [tool(lambda: 1, name="one")], **classic())
    assert first.events[1].tools is second.events[1].tools


def test_the_command_writes_results_in_order(monkeypatch):
    lines = 'say one\n\n{"task": "fail 400"}\n"say three"\n'
    with serving(monkeypatch, obey):
        done = toolscript("batch", "-", "--mode", "classic", "--json", stdin=lines)
        plain = toolscript("batch", "-", "--mode", "classic", stdin="say one\nsay two")
    one, failed, three = map(json.loads, done.stdout.splitlines())
    assert (one["answer"], failed["error"]["kind"], three["number"]) == ("one", "ModelError", 3)
    assert (done.returncode, plain.returncode) == (1, 0)
    assert "2 of 3 tasks done" in done.stderr
    assert plain.stdout == "[1] one\n[2] two\n"


def test_the_command_saves_pictures_in_their_tasks_folder(monkeypatch):
    pytest.importorskip("PIL")
    task = "run from PIL import Image; show(Image.new('RGB', (2, 2)))"
    with serving(monkeypatch, obey):
        done = toolscript("batch", "-", "--backend", "local", "--out", "out", stdin=task)
    assert Path("out/00001/picture.png").read_bytes().startswith(b"\x89PNG"), done.stderr


def test_the_command_names_a_bad_line():
    done = toolscript("batch", "-", stdin='say one\n{"task": ')
    assert done.returncode == 2
    assert "Line 2" in done.stderr


def test_ctrl_c_keeps_the_finished_results(monkeypatch):
    Path("slow.py").write_text("import time\ndef wait() -> None:\n    time.sleep(600)\n")
    Path("tasks.txt").write_text(f"say one\n{calls('wait')}\n")
    command = [*COMMAND, "batch", "tasks.txt", "--tools", "slow.py", "--mode", "classic"]
    with (
        serving(monkeypatch, obey),
        subprocess.Popen(command, env=environment(), stdout=subprocess.PIPE, text=True) as process,
    ):
        assert process.stdout.readline() == "[1] one\n"
        process.send_signal(signal.SIGINT)
        assert process.wait() == 130
