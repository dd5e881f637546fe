"""What a batch promises wherever it runs, and what it promises on Ray. One cluster serves the whole file."""

import asyncio
import itertools
import os
import signal
import sys
import tempfile
import threading
import time
from dataclasses import dataclass
from pathlib import Path

import anthropic
import pytest

from tests.agent.row_model import ROW_MODEL, answering, row_requests, team_of, two_models
from tests.batch.cluster import two_nodes
from tests.batch.scripts import calls, obedient, obey
from tests.mcp.starting import SHOP
from toolscript import (
    InputFileError,
    JournalError,
    MCPServer,
    ModelError,
    Permissions,
    UsageError,
    WorkerLost,
    arun_batch,
    run_batch,
    tool,
)
from toolscript.events import TaskFinished, TextDelta
from toolscript.testing import Reply, ScriptedModel
from toolscript.tools.tools_file import load_tools

ALLOW_ALL = Permissions(allow=["*"])


@pytest.fixture(scope="module")
def cluster():
    pytest.importorskip("ray")
    with two_nodes() as cluster:
        yield cluster


@pytest.fixture
def model():
    return obedient()


@pytest.fixture
def on_ray(cluster, model):
    return {"executor": "ray", "client": model.client(), "backend": "local"}


@pytest.fixture(params=["local", "ray"])
def anywhere(request, model):
    if request.param == "ray":
        return request.getfixturevalue("on_ray")
    return {"client": model.client(), "backend": "local"}


@pytest.fixture
def classic(anywhere):
    return anywhere | {"mode": "classic"}


def appender(path, **options):
    """A tool that logs when each call began and ended, in whatever process."""

    def note(text: str = "") -> str:
        began = time.monotonic()
        time.sleep(0.01)
        with open(path, "a") as log:
            log.write(f"{began} {time.monotonic()} {text}\n")
        return "noted"

    return tool(note, **options)


def spans(path):
    return sorted(tuple(map(float, line.split()[:2])) for line in path.read_text().splitlines())


@dataclass
class Total:
    amount: int

    def doubled(self):
        return 2 * self.amount


def test_results_and_files_are_the_same_here_and_on_ray(on_ray):
    Path("data").mkdir()
    Path("data/big.bin").write_bytes(big := os.urandom(4 * 1024 * 1024))
    Path("n.txt").write_text("5")
    code = "open('copy.bin', 'wb').write(open('data/big.bin', 'rb').read()); "
    code += "finish({'amount': int(open('n.txt').read()) + %d})"
    tasks = [{"task": f"run {code % n}", "files": "n.txt"} for n in range(2)]
    method = Total.doubled
    for executor in ("local", "ray"):
        Path(executor, "00001").mkdir(parents=True)
        Path(executor, "00001/copy.bin").write_text("mine")
        options = on_ray | {"executor": executor}
        results = run_batch(tasks, files=["data"], output_dir=executor, output_type=Total, **options)
        assert [result.output for result in results] == [Total(5), Total(6)]
        files = [Path(executor, name).absolute() for name in ("00001/copy-2.bin", "00002/copy.bin")]
        assert [result.files + result.programs[0].files for result in results] == [[f, f] for f in files]
        assert all(file.read_bytes() == big for file in files)
        assert Path(executor, "00001/copy.bin").read_text() == "mine"
    assert Total.doubled is method


def test_a_failure_stays_with_its_task(anywhere):
    tasks = ["fail 400", "say one", {"task": "say no", "files": ["gone.csv"]}, "fail 500"]
    heard, events = {}, []
    refused, one, missing, failed = outcomes = run_batch(
        tasks, on_result=heard.__setitem__, on_event=events.append, **anywhere
    )
    assert heard == dict(enumerate(outcomes))
    assert one.answer == "one"
    assert isinstance(missing, InputFileError)
    assert isinstance(refused.__cause__, anthropic.BadRequestError)
    assert isinstance(failed, ModelError) and "HTTP 500" in str(failed)
    assert failed.result.stop_reason == "error"
    assert "".join(event.text for event in events if isinstance(event, TextDelta)) == "one"
    assert one in [event.result for event in events if isinstance(event, TaskFinished)]


def test_a_refused_key_is_raised_after_one_request(classic, model):
    with pytest.raises(ModelError, match="refused the key"):
        run_batch(["fail 401"] * 9, **classic)
    assert len(model.requests) == 1


def test_the_prefix_is_written_to_the_cache_once(classic):
    results = run_batch([f"say {n}" for n in range(6)], system="Be brief. " * 2000, **classic)
    assert [result.usage.cache_read_tokens > 4000 for result in results] == [False] + [True] * 5


@pytest.mark.parametrize(("options", "most"), [({"concurrency": 3}, 3), ({"effect": "write"}, 1), ({}, 32)])
def test_a_tools_concurrency_holds_across_tasks(classic, tmp_path, options, most):
    note = appender(tmp_path / "log", **options)
    count = max(6, most + 8)
    run_batch([calls("note", count)] * 4, [note], permissions=ALLOW_ALL, **classic)
    steps = sorted(step for began, ended in spans(tmp_path / "log") for step in [(began, 1), (ended, -1)])
    assert len(steps) == 2 * 4 * count
    assert max(itertools.accumulate(change for _, change in steps)) <= most


def test_rate_and_max_calls_hold_across_tasks_and_runs(classic, tmp_path):
    note = appender(tmp_path / "log", rate="6/s", max_calls=14)
    for count in (3, 5):
        results = run_batch([calls("note", 4)] * count, [note], run_dir="run", **classic)
    starts = [began for began, _ in spans(tmp_path / "log")]
    assert len(starts) == 14
    assert min(later - began for began, later in zip(starts, starts[6:], strict=False)) >= 1
    assert sum(result.answer.count("max_calls of 14") for result in results) == 6


def test_max_cost_holds_across_tasks_and_runs(classic, model):
    tasks = [f"say {n}" for n in range(5)]
    cost = run_batch(tasks[:1], run_dir="run", **classic)[0].usage.cost
    for _ in range(2):
        results = run_batch(tasks, run_dir="run", concurrency=1, max_cost=2.5 * cost, **classic)
        assert [result.stop_reason for result in results] == ["done"] * 3 + ["max_cost"] * 2
    assert [result.answer for result in run_batch(tasks, run_dir="run", **classic)] == list("01234")
    assert len(model.requests) == 5


def test_one_question_at_a_time_and_always_covers_the_batch(classic, tmp_path):
    open_question, asked = threading.Lock(), []

    def approve(requests):
        assert open_question.acquire(blocking=False)
        time.sleep(0.05)
        asked.append(requests[0].tool)
        open_question.release()
        return "always"

    tools = [appender(tmp_path / "log", effect=effect, name=effect) for effect in ("write", "destructive")]
    tasks = [calls("write"), calls("destructive")] * 3
    results = run_batch(tasks, tools, permissions=Permissions(approve=approve), **classic)
    assert all("noted" in result.answer for result in results)
    assert sorted(asked) == ["destructive"] * 3 + ["write"]


def test_an_mcp_server_is_started_once(classic):
    pytest.importorskip("mcp")
    tasks = [calls("pid")] * 3 + [calls("sold_out")]
    *pids, failed = run_batch(tasks, [MCPServer(command=SHOP, trusted=True)], concurrency=1, **classic)
    assert len({int(result.answer) for result in pids}) == 1
    assert "Sold out" in failed.answer


def test_cancelling_stops_the_batch_and_it_resumes(classic, model, tmp_path):
    note = appender(tmp_path / "log", effect="write")
    tasks = [calls("note", text="a"), calls("note", text="b"), calls("note", text="c")]

    async def interrupted():
        async def approve(requests):
            if requests[0].arguments["text"] != "a":
                batch.cancel()
                await asyncio.Event().wait()
            return True

        options = classic | {"permissions": Permissions(approve=approve), "concurrency": 1}
        batch = asyncio.create_task(arun_batch(tasks, [note], run_dir="run", **options))
        with pytest.raises(asyncio.CancelledError):
            await batch

    asyncio.run(interrupted())
    assert len(model.requests) == 3
    results = run_batch(tasks, [note], run_dir="run", permissions=ALLOW_ALL, **classic)
    assert [result.stop_reason for result in results] == ["done"] * 3
    assert (tmp_path / "log").read_text().count(" a\n") == 1


def test_a_killed_worker_fails_only_its_task_and_a_resume_repeats_no_write(on_ray, tmp_path):
    log, driver = tmp_path / "log", os.getpid()

    @tool(effect="write")
    def pay(number: int) -> int:
        with log.open("a") as file:
            print(number, file=file)
        if number == 3:
            assert os.getpid() != driver
            os.kill(os.getpid(), signal.SIGKILL)
        return number

    code = "paid = await pay.map([{'number': n} for n in range(%d, %d)], return_exceptions=True); "
    code += "open('paid.txt', 'w').write(str(paid))"
    tasks = [f"run {code % (0, 6)}", f"run {code % (10, 13)}"]
    options = on_ray | {"run_dir": "run", "permissions": ALLOW_ALL, "output_dir": "out"}
    options["client"] = on_ray["client"].with_options(api_key="sk-very-secret")
    lost, other = run_batch(tasks, [pay], **options)
    assert isinstance(lost, WorkerLost)
    assert other.stop_reason == "done"
    assert sorted(map(int, log.read_text().split())) == [0, 1, 2, 3, 10, 11, 12]

    resumed, saved = run_batch(tasks, [pay], **options)
    assert sorted(map(int, log.read_text().split())) == [0, 1, 2, 3, 4, 5, 10, 11, 12]
    assert resumed.files[0].read_text().count("Outcome unknown") == 1
    assert (saved.answer, saved.files) == (other.answer, other.files)
    assert sorted(path.name for path in Path("run/00001/programs").iterdir()) == ["001.py", "002.py"]
    assert not list(Path(tempfile.gettempdir()).glob("toolscript-ray-*"))
    kept = [*Path("run").rglob("*"), *Path(os.environ["RAY_TMPDIR"]).rglob("*")]
    assert not [path for path in kept if path.is_file() and b"sk-very-secret" in path.read_bytes()]
    with pytest.raises(JournalError, match="different executor"):
        run_batch(tasks, [pay], **options | {"executor": "local"})


def test_a_tools_file_reaches_workers_that_lack_it(on_ray, monkeypatch):
    monkeypatch.setattr(sys, "path", sys.path.copy())
    Path("tax_rates.py").write_text("def rate():\n    return 2\n")
    Path("billing.py").write_text(
        "from __future__ import annotations\n"
        "import dataclasses, decimal, ray, tax_rates\n"
        "@dataclasses.dataclass\n"
        "class Line:\n    net: decimal.Decimal\n"
        "def gross(line: Line) -> str:\n"
        "    return f'{line.net * tax_rates.rate()} {ray.get_runtime_context().get_node_id()}'\n"
    )
    tools = load_tools("billing.py")
    for name in ("billing.py", "tax_rates.py"):
        Path(name).unlink()
    results = run_batch([calls("gross", line={"net": "1.10"})] * 8, tools, mode="classic", **on_ray)
    amounts, nodes = zip(*(result.answer.strip('"').split() for result in results), strict=True)
    assert set(amounts) == {"2.20"}
    assert len(set(nodes)) == 2


def test_broken_streams_and_an_async_beta_client_work_through_the_driver(on_ray):
    model = ScriptedModel([Reply("cut", fault="drop"), Reply("cut", fault="error"), "whole"])
    options = on_ray | {"client": model.async_client(), "model_options": {"betas": ["b"], "max_tokens": 99}}
    (result,) = run_batch(["Answer."], mode="classic", **options)
    assert result.answer == "whole"
    assert [request.body["max_tokens"] for request in model.requests] == [99] * 3


def test_a_tool_that_cannot_travel_is_refused_by_name(on_ray, model):
    lock = threading.Lock()

    def is_busy() -> bool:
        return lock.locked()

    with pytest.raises(UsageError, match="The tool 'is_busy' can't be sent to Ray's workers"):
        run_batch(["say hi"], [is_busy], **on_ray)
    assert not model.requests


def test_ask_model_shares_the_client_and_the_budget_and_streams_no_answer(anywhere):
    model, events = two_models(obey, answering(team_of)), []
    task = "run (await ask_model('Team?', [f'invoice {n}' for n in range(%d)], ['billing'])).count('billing')"
    options = anywhere | {"client": model.client(), "row_model": ROW_MODEL, "max_cost": 0.1, "run_dir": "run"}
    small, large = run_batch([task % 120, task % 100_000], on_event=events.append, **options)
    assert (small.programs[0].value, len(row_requests(model))) == ("120", 3)
    assert small.usage.output_tokens == small.metrics.output_tokens > 120 * 4
    assert "100,000 distinct items would cost about" in large.answer
    assert not any('":' in event.text for event in events if isinstance(event, TextDelta))
