import ast
import sys
import sysconfig
from pathlib import Path

import pytest

from toolscript_guest.policy import check

TOOLS = {
    "get_team": ["get_team", "get_team", ["department", "limit"], False],
    "list_items": ["listItems", "list_items", None, False],
    "ping": ["ping", "ping", [], False],
}


def refusals(source, tools=TOOLS, known=()):
    tree = ast.parse(source)
    before = ast.dump(tree, include_attributes=True)
    found = check(tree, source, tools, {*tools, "search_tools", "finish", *known})
    assert ast.dump(tree, include_attributes=True) == before
    return found


# Each is refused on its last line.
REFUSED = {
    "import socket\nsocket.create_connection(('example.com', 80))": "network",
    "from urllib.request import urlopen as fetch\nwith fetch(url) as reply: pass": "network",
    "import urllib.request\nurllib.request.urlopen(url).read()": "imported on line 1",
    "import requests as web\nprint(web.get(url).json())": "network",
    "import subprocess\nsubprocess.run(['ls'])": "process",
    "import os\nos.system('ls')": "process",
    "__import__('os').system('ls')": "process",
    "from concurrent.futures import ProcessPoolExecutor\nwith ProcessPoolExecutor(): pass": "threads",
    "import multiprocessing as mp\nmp.Pool(2)": "threads",
    "import ctypes\nctypes.CDLL(None)": "native code",
    "print('a')\nimport subprocess": "process",
    "[c for c in ().__class__.__base__.__subclasses__()]": "internals",
    "type('').__mro__[1].__subclasses__()": "internals",
    "get_team.__call__.__globals__": "internals",
    "steps.gi_frame.f_back": "internals",
    "import sys\nsys._getframe(1).f_globals": "internals",
    "await get_teem('a')": "did you mean `get_team`",
    "await get_teem.map(rows)": "did you mean `get_team`",
    "get_teem.sync('a')": "did you mean `get_team`",
    "await listItems()": "did you mean `list_items`",
    "await unheard_of()": "`get_team`, `list_items`, `ping`",
    "await get_team(departmnt='a')": "did you mean `department`",
    "await get_team.again(colour='a')": "`department`, `limit`",
    "ping.sync(host='a')": "no arguments",
    "import asyncio\nawait asyncio.gather(ping(), get_team(team='a'))": "no parameter `team`",
    "await ping.sync()": "remove `.sync`",
    "get_team('a')": "(await get_team(...))",
    "get_team.again.map(rows)": "not awaited",
    "print(search_tools('a'))": "not awaited",
    "await get_team('a')[0]": "not awaited",
    "for person in get_team('a'): pass": "not awaited",
    "first, second = get_team('a')": "not awaited",
    "team = get_team('a'); print(len(team))": "not awaited",
    "team = get_team('a'); print(f'{team}')": "not awaited",
    "team = get_team('a'); names = [p['name'] for p in team]": "not awaited",
    "for quarter in (1, 2):\n    await get_teem(quarter)": "did you mean",
    "await ping()\nimport json, socket": "Remove the import",
    "from urllib import request": "network",
    "from subprocess import run": "process",
    "from ctypes import *": "native code",
    "import os\nfor name in names:\n    os.system(name)": "process",
    "await ping()\nfor row in rows:\n    if not row: continue\n    await get_teem(row)": "did you mean",
    "while waiting:\n    await get_team(team=1)": "no parameter",
    "df.eval('a')\n[await get_teem(r) for rs in rows for r in rs if r]": "did you mean",
    "import asyncio\nawait asyncio.gather(*(get_team(team=r) for r in rows))": "no parameter",
    "calls = [get_team(team=r) for r in rows]; await asyncio.gather(*calls)": "no parameter",
    "with edit_workbook(path) as book:\n    await get_teem()": "did you mean",
    "for row in rows:\n    total += get_team(row)": "not awaited",
    "[get_team(row) for row in rows]": "not awaited",
    "sum(get_team(row)['size'] for row in rows)": "not awaited",
    "await ping()\nteams = [get_team(row) for row in rows]; print(teams)": "not awaited",
    "teams = {r: get_team(r) for r in rows}; sizes = [len(t) for t in teams.values()]": "not awaited",
    "teams = []\nfor row in rows: teams.append(get_team(row)); print(teams)": "not awaited",
    "if __name__ == '__main__':\n    with open('a') as file:\n        ping()": "not awaited",
}


@pytest.mark.parametrize(("source", "says"), REFUSED.items())
def test_a_refusal_has_the_line_and_the_fix(source, says):
    *_, refusal = refusals(source)
    assert refusal.startswith(f"line {len(source.splitlines())}: ")
    assert "Fix: " in refusal
    assert says in refusal


def indented(source):
    return source.replace("\n", "\n    ")


@pytest.mark.parametrize("call", ["await main()", "asyncio.run(main())", "sys.exit(asyncio.run(main()))"])
def test_a_function_that_is_sure_to_run_is_checked(call):
    [refusal] = refusals(f"import asyncio, sys\nasync def main():\n    await get_teem()\n{call}")
    assert refusal.startswith("line 3: ")


def test_a_module_that_cannot_work_is_refused_although_its_use_is_caught():
    [refusal] = refusals("import subprocess\ntry: subprocess.run('ls')\nexcept OSError: pass")
    assert refusal.startswith("line 1: ")


def test_a_tool_may_share_its_name_with_a_method_of_coroutines():
    assert refusals("sent = [send(row) for row in rows]\nsent", {"send": ["send", "send", None, True]})


def test_a_worker_behind_a_semaphore_is_checked():
    [refusal] = refusals(
        "import asyncio\ngate = asyncio.Semaphore(2)\nasync def one(row):\n    async with gate:\n"
        "        return await get_teem(row)\nawait asyncio.gather(*(one(row) for row in rows))"
    )
    assert refusal.startswith("line 5: ")


UNSURE = [
    "try:\n    {}\nexcept Exception: pass",
    "try:\n    {}\nexcept* Exception: pass",
    "with suppress(Exception):\n    {}",
    "if False:\n    {}",
    "if wanted:\n    {}",
    "for row in []:\n    {}",
    "while False:\n    {}",
    "while True:\n    break\n    {}",
    "match kind:\n  case 1:\n    {}",
    "async def never_called():\n    {}",
    "async def main():\n    {}\ntry: await main()\nexcept Exception: pass",
    "async def main():\n    {}\nawait asyncio.gather(main(), return_exceptions=True)",
    "async def main():\n    {}\nmain = other\nawait main()",
    "async def main():\n    if done: return\n    {}\nawait main()",
    "@forgiving\nasync def main():\n    {}\nawait main()",
    "def steps():\n    {}\n    yield\nsteps()",
    "sys.exit()\nif True:\n    {}",
    "raise Done\nif True:\n    {}",
]


@pytest.mark.parametrize("shape", UNSURE)
def test_code_that_may_not_run_or_may_be_caught_passes(shape):
    assert [source for source in REFUSED if refusals(shape.format(indented(source)))] == []


ORDINARY = [
    "",
    "from urllib.parse import urlparse\nurlparse('a')",
    "import urllib.request\nurllib.request.urlopen('data:,a')",
    "import socket\nsocket.inet_aton('10.0.0.1')",
    "import urllib.request\nurllib.parse.quote('a b')",
    "from socket import inet_aton, timeout",
    "try:\n    import requests\nexcept ImportError:\n    requests = None",
    "import multiprocessing.dummy\nmultiprocessing.dummy.Pool(multiprocessing.cpu_count())",
    "import subprocess\nsubprocess.run = print\nsubprocess.run('a')",
    "requests = {}\nrequests.get('a')",
    "import requests\nrequests = {}\nrequests.get('a')",
    "def count(requests):\n    requests.get('a')\ncount({})",
    "socket.create_connection()",
    "print(type(x).__name__, x.__dict__, x.__class__.__mro__, Shape.__subclasses__(), f.__code__.co_varnames)",
    "print(error.__traceback__.tb_frame.f_code.co_name, sys._getframe().f_back.f_lineno, steps.gi_frame)",
    "class A(B, metaclass=M):\n    _n: int = 0\n    def __init__(self): super().__init__()\nd[k] += eval('1')",
    "from somewhere import *\nawait get_teem()",
    "exec('async def get_teem(): pass')\nawait get_teem()",
    "globals()['get_teem'] = get_team\nawait get_teem()",
    "def define():\n    global get_teem\n    get_teem = get_team\ndefine()\nawait get_teem()",
    "await earlier()",
    "undefined()",
    "def get_team(team): return []\nlen(get_team(team=1))",
    "def use(ping):\n    ping(host=1)\nuse(print)",
    "get_team = get_team.sync\nlen(get_team('a'))",
    "from math import floor as ping\nping(1) + 1",
    "calls = [get_team(d) for d in 'ab']\nprint(len(calls))\nawait asyncio.gather(*calls)",
    "calls = []\ncalls.append(ping())\nprint(len(calls))",
    "calls = {d: get_team(d) for d in rows}\nfor d, call in calls.items():\n    print(await call)",
    "calls = [get_team(d) for d in rows]\nprint([await call for call in calls])",
    "async def timed(call): return await call\nfor d in rows:\n    print(await timed(get_team(d)))",
    "calls = [ping() for _ in rows]\nprint(earlier(calls))",
    "call = ping()\nprint(asyncio.run(call))",
    "async with asyncio.TaskGroup() as group:\n    tasks = [group.create_task(ping()) for _ in rows]\ntasks",
    "call = ping(host=1)\ntry: await call\nexcept ToolError: pass",
    "later = (get_teem(row) for row in rows)",
    "call = ping()\nprint(call, type(call), call.__name__)\nawait call",
    "call = ping()\ncall.close()",
    "team = get_team('a')\nteam = await team\nlen(team)",
    "for_later = ping()",
    "def later():\n    return ping()\nawait later()",
    "def sum(call): return call\nawait sum(ping())",
    "asyncio.create_task(ping())\nasyncio.run(ping())",
    "await asyncio.gather(ping(host=1), return_exceptions=True)",
    "await get_team.map(rows, return_exceptions=True)\nawait get_team.again.map(rows)",
    "await get_team({'department': 'a'})\nawait get_team(**options)\nawait list_items(anything=1)",
    "len(get_team.sync('a'))\nsorted(rows, key=lambda row: get_teem(row))",
    "ready or await get_teem()\nawait get_teem() if wanted else None",
    "def again(n):\n    again(n)\nagain(1)",
]
if sys.version_info >= (3, 15):
    ORDINARY += [
        "type A[T = int] = get_teem()\nlazy import json\nprint(t'{x}', [*r for r in rows], {**d for d in [a]})"
    ]


@pytest.mark.parametrize("source", ORDINARY)
def test_ordinary_python_passes(source):
    assert refusals(source, known=["earlier"]) == []


def test_a_very_long_expression_passes():
    source = " + ".join(["n"] * 900)
    assert check(ast.parse(source), source, TOOLS, ()) == []


def test_refusals_are_bounded():
    assert len(refusals("ping()\n" * 100)) == 10
    many = {f"tool{n}": [f"tool{n}", f"tool{n}", [], False] for n in range(500)}
    assert refusals("await unheard_of()", many)[0].endswith("`await search_tools(query)`.")


def test_the_standard_library_passes():
    modules = sorted(Path(sysconfig.get_path("stdlib")).glob("[p-s]*.py"))
    assert len(modules) > 20
    for path in modules:
        source = path.read_text(encoding="utf-8")
        found = check(ast.parse(source), source, TOOLS, ())
        assert [refusal for refusal in found if "Remove the import" not in refusal] == [], path


def test_the_public_programs_pass(public_data):
    folder = public_data / "programs"
    defined = ast.parse((folder / "tools.py").read_text(encoding="utf-8")).body
    tools = {
        node.name: [
            node.name,
            node.name,
            [arg.arg for arg in (*node.args.args, *node.args.kwonlyargs)],
            False,
        ]
        for node in defined
        if isinstance(node, ast.FunctionDef | ast.AsyncFunctionDef)
    }
    programs = sorted(folder.glob("[0-9]*.py"))
    assert programs
    for path in programs:
        assert refusals(path.read_text(encoding="utf-8"), tools) == [], path
