"""Every feature through its public interface, at a usual size and at ten times that.

Growth near 10× is linear, and less means a fixed cost. The model is scripted. Words as arguments pick rows.
"""

import asyncio
import json
import logging
import os
import subprocess
import sys
import tempfile
from collections.abc import Callable
from contextlib import chdir, suppress
from dataclasses import dataclass
from pathlib import Path
from time import perf_counter

import mcp

from benchmarks.timing import spell
from toolscript import (
    Agent,
    MCPServer,
    ModelError,
    Permissions,
    Sandbox,
    Tool,
    run_batch,
    run_program_task,
    tool,
)
from toolscript.testing import HttpError, ScriptedModel, call, program

CLI = [sys.executable, "-m", "toolscript.cli"]
TOOLS_FILE = 'def double(n: int) -> int:\n    """Double a number."""\n    return 2 * n\n'
SERVER = f"""from mcp.server import MCPServer
server = MCPServer("doubler")
@server.tool()
{TOOLS_FILE}
server.run()
"""
CASES: list[tuple[str, int, Callable[[int], float]]] = []


@dataclass
class Line:
    sku: str
    units: int


@tool(effect="read")
def double(n: int) -> int:
    return 2 * n


@tool(effect="read")
def lines(count: int) -> list[Line]:
    return [Line(f"A-{n}", n) for n in range(count)]


@tool(effect="write")
def post(n: int) -> int:
    return n


@tool(effect="read", cache=True)
def cached(n: int) -> int:
    return n


@tool(effect="read", rate="1000000/s")
def rated(n: int) -> int:
    return n


TOOLS = [double, lines, post, cached, rated]
APPROVED = Permissions(approve=lambda requests: True)


def case(name: str, size: int):
    return lambda function: CASES.append((name, size, function))


def timed(function: Callable[..., object], *arguments: object, **keywords: object) -> float:
    began = perf_counter()
    function(*arguments, **keywords)
    return perf_counter() - began


def in_sandbox(code: str, before: str = "", tools: list = TOOLS, **options: object) -> float:
    with Sandbox(tools, permissions=APPROVED, output_dir="out", **options) as box:
        runs = [box.run(before), box.run(code)]
    assert not any(run.error for run in runs), [run.summary for run in runs]
    return runs[1].duration


def task(script: list, ends: str = "done", **options: object) -> float:
    began = perf_counter()
    options = {"client": ScriptedModel(script).client(), "permissions": APPROVED} | options
    result = run_program_task("Do it.", TOOLS, **options)
    assert result.stop_reason == ends and not result.calls.failures, result
    return perf_counter() - began


def command(*words: str, script: Callable = lambda request: "Done.") -> float:
    Path("tools.py").write_text(TOOLS_FILE)
    with ScriptedModel(script).serve() as url:
        variables = os.environ | {"ANTHROPIC_BASE_URL": url, "ANTHROPIC_API_KEY": "scripted"}
        return timed(subprocess.run, [*CLI, *words], env=variables, check=True, capture_output=True)


def run_once(code: str) -> Callable:
    return lambda request: "Done." if request.results else program(code)


def echo(**arguments: object) -> object:
    return arguments


def raw_tools(count: int) -> list[Tool]:
    schema = {"type": "object", "properties": {"id": {"type": "string"}}}
    words = ["invoice", "ticket", "order", "meeting", "contact", "payment", "shipment"]
    return [
        Tool(name=f"tool_{n}", description=f"Find {words[n % 7]} {n}.", input_schema=schema, function=echo)
        for n in range(count)
    ]


def table(rows: int) -> str:
    columns = "'id': [f'{n:07}' for n in numbers], 'amount': numbers / 8, 'day': pd.Timestamp('2026-01-05')"
    return f"import numpy, pandas as pd\nnumbers = numpy.arange({rows})\ndf = pd.DataFrame({{{columns}}})\n"


def listen_to_each(event: object) -> None:
    pass


listen_to_each.each_call = True

for name, size, code in [
    ("`.map` of reads", 20_000, "await double.map(range({}))"),
    ("`.map` of cached reads", 10_000, "await cached.map([n // 2 for n in range({})])"),
    ("`.map` under a rate", 2000, "await rated.map(range({}))"),
    ("`.map` of approved writes", 2000, "await post.map(range({}))"),
    ("`.map` of rows that fail", 5000, "await double.map(['x'] * {}, return_exceptions=True)"),
    ("`gather` of a plain function", 5000, "await asyncio.gather(*map(double, range({})))"),
    ("`.sync` in a loop", 2000, "for n in range({}): double.sync(n)"),
    ("dataclass rows as a result", 20_000, "len(await lines({}))"),
    ("printed lines", 20_000, "for n in range({}): print(n)"),
    ("output files", 200, "for n in range({}): open(f'{{n}}.txt', 'w').write('x')"),
]:
    case(name, size)(lambda size, code=code: in_sandbox(code.format(size)))

for name, before, code in [
    ("`write_table`, xlsx rows", "", "write_table(df, 'a.xlsx')"),
    ("`write_table`, csv rows", "", "write_table(df, 'a.csv')"),
    ("`read_table`, xlsx rows", "write_table(df, 'a.xlsx')", "read_table('a.xlsx').shape"),
    ("`read_table`, html rows", "df.to_html('a.html', index=False)", "read_table('a.html').shape"),
    ("`read_table`, csv rows", "write_table(df, 'a.csv')", "read_table('a.csv').shape"),
    (
        "`edit_workbook`, rows",
        "write_table(df, 'a.xlsx')",
        "with edit_workbook('a.xlsx') as b: b.set(0, 'B2', 1)",
    ),
]:
    case(name, 20_000)(lambda size, before=before, code=code: in_sandbox(code, table(size) + before))

case("an event for each call", 5000)(
    lambda n: in_sandbox(f"await double.map(range({n}))", on_event=listen_to_each)
)
case("the first search among tools", 1000)(
    lambda n: in_sandbox("await search_tools('order')", tools=raw_tools(n))
)
case("a program among many tools", 1000)(lambda n: in_sandbox("await tool_5(id='a')", tools=raw_tools(n)))
case("classic mode, parallel calls", 50)(
    lambda n: task([[call("double", n=i) for i in range(n)], "Ok."], mode="classic")
)
case("classic mode, result rows", 10_000)(lambda n: task([call("lines", count=n), "Ok."], mode="classic"))
case("a task's rounds", 5)(
    lambda n: task([*(program(f"print({i})") for i in range(n)), "Ok."], max_rounds=99)
)
case("`finish`, typed rows", 20_000)(
    lambda n: task([program(f"finish(await lines({n}))")], output_type=list[Line])
)
case("journalled writes", 300)(lambda n: task([program(f"await post.map(range({n}))"), "Ok."], run_dir="run"))


case("journalled writes, put off", 300)(
    lambda n: task(
        [program(f"await post.map(range({n}))")],
        "paused",
        run_dir="run",
        permissions=Permissions(approve=lambda _: "later"),
    )
)


@case("a retry that reuses writes", 5000)
def _(size: int) -> float:
    work = f"len(await post.map(range({size})))"
    return task([program(f"{work}; 1 / 0"), program(work), "Ok."])


@case("private values in an input", 20_000)
def _(size: int) -> float:
    rows = "".join(f"person{n}@example.com,{n}\n" for n in range(size))
    files = {"a.csv": f"email,amount\n{rows}".encode()}
    return task([program("read_table('a.csv')"), "Ok."], files=files, private=["email"])


@case("a durable conversation's tasks", 3)
def _(size: int) -> float:
    def converse() -> None:
        for n in range(size):
            with Agent(
                TOOLS, run_dir="chat", client=ScriptedModel([program(f"await double({n})"), "Ok."]).client()
            ) as agent:
                agent.run(f"Task {n}.")

    return timed(converse)


@case("resuming over journalled reads", 20_000)
def _(size: int) -> float:
    work = program(f"len(await double.map(range({size})))")
    with suppress(ModelError):
        task([work, HttpError(400)], run_dir="run")
    return task([work, "Ok."], run_dir="run")


@case("input files, profiled", 20)
def _(size: int) -> float:
    for n in range(size):
        Path(f"{n}.csv").write_text(f"id,amount_{n}\n" + "a,1\n" * 1000)
    return task(["Ok."], files=list(Path().glob("*.csv")))


@case("a streamed answer, characters", 5000)
def _(size: int) -> float:
    with Agent(mode="classic", client=ScriptedModel(["word " * (size // 5)]).client()) as agent:
        return timed(list, agent.stream("Talk."))


@case("a batch's tasks", 4)
def _(size: int) -> float:
    return timed(
        run_batch, ["Do it."] * size, TOOLS, client=ScriptedModel(run_once("await double(1)")).client()
    )


@case("MCP in, calls", 200)
def _(size: int) -> float:
    Path("server.py").write_text(SERVER)
    server = MCPServer(command=[sys.executable, "server.py"])
    with Sandbox([server], permissions=Permissions(allow=["double"])) as box:
        run = box.run(f"len(await double.map(range({size})))")
    assert run.value == str(size), run.summary
    return run.duration


@case("MCP out, programs", 20)
def _(size: int) -> float:
    Path("tools.py").write_text(TOOLS_FILE)

    async def programs() -> float:
        server = mcp.StdioServerParameters(command=CLI[0], args=[*CLI[1:], "mcp", "--tools", "tools.py"])
        async with mcp.Client(server) as client:
            await client.call_tool("run_python", {"code": "1"})
            began = perf_counter()
            for n in range(size):
                assert not (await client.call_tool("run_python", {"code": f"await double({n})"})).is_error
            return perf_counter() - began

    return asyncio.run(programs())


@case("`toolscript run`, calls", 10_000)
def _(size: int) -> float:
    return command(
        "run", "Do it.", "--tools", "tools.py", script=run_once(f"len(await double.map(range({size})))")
    )


@case("`toolscript exec`, calls", 10_000)
def _(size: int) -> float:
    Path("saved.py").write_text(f"len(await double.map(range({size})))")
    return command("exec", "saved.py", "--tools", "tools.py")


@case("`toolscript batch`, tasks", 4)
def _(size: int) -> float:
    Path("tasks.jsonl").write_text(f"{json.dumps({'task': 'Do it.'})}\n" * size)
    return command("batch", "tasks.jsonl", "--tools", "tools.py", script=run_once("await double(1)"))


@case("`toolscript report`, rounds", 5)
def _(size: int) -> float:
    task(
        [*(program(f"await double.map(range({n + 50}))") for n in range(size)), "Ok."],
        run_dir="run",
        max_rounds=99,
    )
    return command("report", "run")


def measure(function: Callable[[int], float], size: int) -> float:
    with tempfile.TemporaryDirectory() as folder, chdir(folder):
        return function(size)


def main(*words: str) -> None:
    logging.disable(logging.WARNING)  # the alert on many rounds
    measure(lambda size: task([program("1"), "Ok."]), 1)  # imports, and the image
    print("| work | size | time | at 10× | growth |\n|---|---|---|---|---|")
    for name, size, function in CASES:
        if not words or any(word in name for word in words):
            usual, large = measure(function, size), measure(function, 10 * size)
            print(
                f"| {name} | {size:,} | {spell(usual)} | {spell(large)} | {large / usual:.1f}× |", flush=True
            )


if __name__ == "__main__":
    main(*sys.argv[1:])
