"""Random jobs over a small store, with random failures, edits, kills and resumes, checked against a plain model.

A job is a list of steps. Each try runs an edit of it, until one gets through. Whatever happens on the way, no write
is made twice unless the model asked with `.again`, and every step was either made or reported to the program.
"""

import ast
import random
import shutil
from collections import Counter
from contextlib import suppress
from itertools import groupby
from pathlib import Path

import pytest

from toolscript import Agent, ModelError, Permissions, Pool, ToolError, tool
from toolscript.testing import HttpError, ScriptedModel, call, program

RUNNER = """
async def step(name, *arguments):
    try:
        await globals()[name](*arguments)
        return "made"
    except AlreadyDone:
        return "told"
    except ToolError as error:
        return "told" if "Outcome unknown" in str(error) else "failed"
"""


class Store:
    """The world. `faults` has what the next call with a given name and row does."""

    def __init__(self, rng):
        self.rows = set()
        self.made = Counter()
        self.faults = {}
        self.at_the_kill = None
        self.tools = [self._tool(name, rng) for name in ("insert", "mail", "clear")]

    def apply(self, name, row):
        fault = self.faults.pop((name, row), None)
        if self.at_the_kill is not None:  # The process is dead, so nothing more happens.
            raise ToolError("dead")
        if fault == "refused":
            raise ToolError("Try later.")
        self.made[name, row] += 1
        if name == "insert":
            self.rows.add(row)
        elif name == "clear":
            self.rows.clear()
        if fault == "cut off":
            raise TimeoutError
        if fault == "kill":  # What is on the disk at this moment is what a resume after SIGKILL finds.
            self.at_the_kill = shutil.copytree("run", "killed", ignore=shutil.ignore_patterns("lock"))

    def _tool(self, name, rng):
        def plain(row: str) -> None:
            self.apply(name, row)

        async def awaited(row: str) -> None:
            self.apply(name, row)

        function = rng.choice([plain, awaited])
        effect = "destructive" if name == "clear" else rng.choice([None, "write"])
        options = {"concurrency": 1} if function is awaited else {}
        return tool(function, name=name, effect=effect, **options)


def runs(steps):
    return [(name, [row for _, row in group]) for name, group in groupby(steps, lambda step: step[0])]


def as_program(steps, rng, crashes):
    """The steps one by one or, where they are of one tool, perhaps together."""
    lines = [RUNNER, "said = []"]
    for name, rows in runs(steps):
        lines.append(
            rng.choice(
                [
                    f"said += [await step({name!r}, row) for row in {rows}]",
                    f"said += await asyncio.gather(*[step({name!r}, row) for row in {rows}])",
                    f"said += ['made' if r is None else 'told' if isinstance(r, AlreadyDone) or 'unknown' in str(r)"
                    f" else 'failed' for r in await {name}.map({rows}, return_exceptions=True)]",
                ]
            )
        )
    return program("\n".join([*lines, "1 / 0" if crashes else "print(said)"]))


def said_by(request, mode):
    if mode == "program":
        return ast.literal_eval(request.last_result.splitlines()[0])
    texts = [(result.text, result.is_error) for result in request.results if "no tool" not in result.text]
    return ["made" if not failed else "told" if "_again" in text else "failed" for text, failed in texts]


@pytest.fixture(scope="module")
def pool():
    with Pool(1, backend="local") as pool:
        yield pool


@pytest.mark.parametrize(
    ("mode", "seed"), [*(("program", n) for n in range(8)), *(("classic", n) for n in range(24))]
)
def test_no_write_is_made_twice_or_skipped_in_silence(mode, seed, pool):
    rng = random.Random(seed)
    store = Store(rng)
    job = [(name, row) for row in "abcde" for name in ("insert", "mail") if rng.random() < 0.7]
    if rng.random() < 0.5:
        job.sort(key=lambda step: step[0])
    script = []
    options = {"mode": mode, "backend": pool, "permissions": Permissions(allow="*"), "max_rounds": 99}
    client = ScriptedModel(lambda request: script.pop(0)(request)).client()
    agent = Agent(store.tools, client=client, **options)

    def replies(steps, crashes=False):
        if mode == "program":
            return [lambda request: as_program(steps, rng, crashes)]
        # A call of no tool keeps equal replies from looking like a loop.
        batches = [
            [*(call(name, row=row) for row in rows), call("none", n=rng.random())]
            for name, rows in runs(steps)
        ]
        return [lambda request, calls=calls: calls for calls in batches]

    for _ in range(rng.randint(1, 3)):
        for _ in range(rng.randint(1, 2)):
            if rng.random() < 0.3:  # an edit: the model starts over with an empty table, or adds a row
                job.insert(0, rng.choice([("clear", f"all{len(job)}"), ("insert", f"new{len(job)}")]))
            script += replies(job[: rng.randint(1, len(job))], crashes=rng.random() < 0.5)
        script.append(lambda request: HttpError(400))
        store.faults = {step: rng.choice(["refused", "cut off", "kill"]) for step in rng.sample(job, 2)}
        with suppress(ModelError):
            agent.run("Do the job.", run_dir="run")
        if store.at_the_kill or rng.random() < 0.5:  # Otherwise the same agent goes on.
            agent.close()
            agent = Agent(store.tools, client=client, **options)
        if store.at_the_kill:
            shutil.rmtree("run")
            Path(store.at_the_kill).rename("run")
            store.at_the_kill = None

    store.faults, heard = {}, []
    script += [*replies(job), lambda request: heard.extend(said_by(request, mode)[-len(job) :]) or "Done."]
    with agent:
        assert agent.run("Do the job.", run_dir="run").stop_reason == "done"

    assert max(store.made.values()) == 1, "a write was made twice"
    for (name, row), said in zip(job, heard, strict=True):
        assert said in ("made", "told")
        if said == "made":
            assert store.made[name, row] == 1, "a write was skipped, and the program wasn't told"
        if said == "made" and name == "insert":
            assert row in store.rows, "a row was cleared, and the program was told that it is there"
