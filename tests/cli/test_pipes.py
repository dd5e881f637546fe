import json
import subprocess
import sys
from pathlib import Path

import pytest

from tests.cli.driving import SHOP, prices_set, serving, toolscript
from toolscript.testing import HttpError, call, program

REVIEW = r"[bold red]x[/] \x1b]0;owned\x07\x1b[2J <b>"


def test_help_imports_nothing_heavy():
    code = """
import sys
from toolscript.cli import main
for arguments in [[], *([name] for name in main.commands)]:
    main([*arguments, "--help"], standalone_mode=False)
print(sorted({"anthropic", "asyncio", "docker", "jinja2", "pandas", "pydantic", "rich"} & set(sys.modules)))
"""
    done = subprocess.run([sys.executable, "-c", code], capture_output=True, text=True, check=True)
    assert done.stdout.splitlines()[-1] == "[]"


def test_run_writes_only_the_answer_to_stdout_and_saves_a_report(monkeypatch):
    script = [
        program("await get_price('a')\nprint(await get_review())"),
        lambda r: r.last_result.split("\n")[0],
    ]
    with serving(monkeypatch, script) as model:
        done = toolscript(
            "run", "-", *SHOP, "--report", "new/run.html", "--system", "Be brief.", stdin="Read it."
        )
    assert (done.returncode, done.stdout) == (0, REVIEW + "\n")
    assert "Read it." in model.requests[0].text
    assert "Be brief." in str(model.requests[0].body["system"])
    assert "│ print(await get_review())" in done.stderr
    assert "2 rounds · 2 tool calls" in done.stderr
    assert "&lt;b&gt;" in Path("new/run.html").read_text(encoding="utf-8")


def test_json_is_alone_on_stdout_and_a_task_not_done_exits_with_1(monkeypatch):
    with serving(
        monkeypatch, lambda request: call("get_price", sku="a") if request.may_call else "So far: 2.5"
    ):
        done = toolscript("run", "Price?", *SHOP, "--json", "--mode", "classic", "--max-rounds", "1")
    result = json.loads(done.stdout)
    assert (done.returncode, result["stop_reason"], result["answer"]) == (1, "max_rounds", "So far: 2.5")
    assert result["calls"]["counts"] == {"get_price": 1}
    assert done.stderr.count("noise") == 4


def test_an_api_error_keeps_the_partial_result_and_the_report(monkeypatch):
    script = [call("set_price", sku="A", price=1), HttpError(400, "No \x1b[2J credit.")]
    with serving(monkeypatch, script):
        done = toolscript(
            "run", "Set.", *SHOP, "--json", "--mode=classic", "--allow=set_*", "--report=run.html"
        )
    result = json.loads(done.stdout)
    assert (done.returncode, result["error"]["kind"], result["calls"]["total"]) == (3, "ModelError", 1)
    assert "set_price" in Path("run.html").read_text(encoding="utf-8")


def test_chat_takes_a_task_from_each_line_and_keeps_variables(monkeypatch):
    script = [program("total = 6 * 7"), "Kept.", program("print(total)"), lambda request: request.last_result]
    with serving(monkeypatch, script):
        done = toolscript("chat", "--backend", "local", "--json", stdin="Work it out.\n\nSay it.\n")
    assert [json.loads(line)["answer"] for line in done.stdout.splitlines()] == ["Kept.", "42"]
    assert done.returncode == 0


def test_exec_runs_a_saved_program_on_a_new_file():
    Path("february.txt").write_text("A B")
    Path("saved.py").write_text(
        "skus = open('skus.txt').read().split()\n"
        "total = sum([await get_price(sku) for sku in skus])\n"
        "open('total.txt', 'w').write(str(total))\n"
        "print('Total')\n"
        "total"
    )
    done = toolscript("exec", "saved.py", *SHOP, "--file-as", "skus.txt", "february.txt", "--out", "out")
    assert (done.returncode, done.stdout, Path("out/total.txt").read_text()) == (0, "Total\n5.0\n", "5.0")
    assert "total.txt" in done.stderr


def test_exec_tells_what_read_table_decided_and_gives_a_finished_value_whole():
    Path("t.csv").write_text("item,amount\n" + "pen,2\n" * 100 + "Total,200\n")
    done = toolscript("exec", "-", "--backend=local", "--file=t.csv", stdin="finish(read_table('t.csv'))")
    assert json.loads(done.stdout) == [{"item": "pen", "amount": 2}] * 100
    assert "total" in done.stderr.lower().partition("note:")[2]


@pytest.mark.parametrize(
    ("flags", "code", "made", "said"),
    [
        ([], 1, [], "--allow set_price"),
        (["--allow", "set_*"], 0, ["A"], "1 tool call"),
        (["--allow", "*", "--deny", "set_price"], 1, [], "Denied"),
        (["--dry-run"], 0, [], "set_price(sku='A', price=1.0"),
    ],
)
def test_in_a_pipe_only_a_flag_lets_a_write_run(flags, code, made, said):
    Path("saved.py").write_text("await set_price('A', 1)")
    done = toolscript("exec", "saved.py", *SHOP, *flags, stdin="y\n")
    assert (done.returncode, prices_set()) == (code, made)
    assert said in done.stderr


def test_a_limit_on_the_command_line_is_in_force():
    done = toolscript("exec", "-", "--backend=local", "--timeout=0.2", "--json", stdin="while True: pass")
    assert (done.returncode, json.loads(done.stdout)["error"]["kind"]) == (1, "timeout")


def test_a_finished_value_that_json_cannot_hold_fails_at_its_line():
    done = toolscript("exec", "-", "--backend=local", "--json", stdin="x = 1\nfinish('\\ud800')")
    assert done.returncode == 1
    assert "line 2" in json.loads(done.stdout)["error"]["traceback"]


def test_doctor_tries_a_sandbox_and_looks_for_a_key():
    done = toolscript("doctor", "--backend=local", "--json")
    found = {check["name"]: check["ok"] for check in json.loads(done.stdout)["checks"]}
    assert (done.returncode, found["local sandbox"], found["API key"]) == (0, True, False)


def test_with_no_engine_doctor_and_build_image_say_so(tmp_path):
    nowhere = {"DOCKER_HOST": f"unix://{tmp_path}/none"}
    doctor, build = toolscript("doctor", "--backend=docker", **nowhere), toolscript("build-image", **nowhere)
    assert (doctor.returncode, build.returncode, build.stdout) == (1, 3, "")
    assert doctor.stdout.startswith("no  docker sandbox")
    assert build.stderr.startswith("Error: ")


def test_eval_exits_by_its_thresholds(monkeypatch):
    arguments = ["eval", "--mode=classic", "--case=no-tool-needed", "--case=one-lookup"]
    with serving(monkeypatch, lambda request: "Answer: 391"):
        strict, lenient = toolscript(*arguments), toolscript(*arguments, "--min=passed=0.5", "--json")
    assert (strict.returncode, lenient.returncode) == (1, 0)
    assert "50%" in strict.stdout
    assert "never called get_customer" in strict.stderr
    assert [trial["passed"] for trial in json.loads(lenient.stdout)["trials"]] == [True, False]


def test_mcp_answers_a_client_with_no_noise_on_stdout():
    import asyncio

    mcp = pytest.importorskip("mcp")

    async def ask():
        server = mcp.StdioServerParameters(
            command=sys.executable, args=["-m", "toolscript.cli", "mcp", *SHOP]
        )
        async with mcp.Client(server) as client:
            return await client.call_tool("run_python", {"code": "print(await get_price('a') * 2)"})

    assert asyncio.run(ask()).content[0].text.startswith("5.0")
