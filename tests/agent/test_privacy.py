"""With `private=`, no canary reaches the provider, whole or cut short."""

import json
import pprint
import random
import re
import sqlite3
import textwrap
import zipfile
from collections import namedtuple
from contextlib import closing, suppress
from dataclasses import dataclass
from pathlib import Path

import pandas as pd
import pytest

from toolscript import Agent, ModelError, UsageError, run_program_task
from toolscript.agent.privacy import Redactor
from toolscript.testing import HttpError, ScriptedModel, call, program

CANARIES = [
    "canary.one@example.com",
    "Canary O'Two",
    'the "canary" Zoë\nsecond canary line',
    "canary-" + "long-canary-" * 12 + "end",
]
TOO_LONG = HttpError(400, "prompt is too long: 1200000 tokens > 1000000 maximum")
received = []


@dataclass
class Contact:
    EMAIL: str


def get_people() -> list[dict]:
    return [{"id": n, "contacts": [Contact(each)]} for n, each in enumerate(CANARIES)]


def send(to: str) -> str:
    received.append(to)
    return f"sent to {to}"


def sent(*models):
    return json.dumps(
        [request.body for model in models for request in model.requests], ensure_ascii=False
    ).lower()


def placeholder(request):
    return re.search(r"<email:[0-9a-f]{12}>", request.last_result)[0]


def run(script, tools=(get_people, send), **options):
    model = ScriptedModel(script)
    options = {"client": model.client(), "backend": "local", "private": ["Email"]} | options
    return run_program_task("Go.", tools, **options), model


SHOWS = [
    "print(*values, sep='\\n'); values",
    "import json; print(json.dumps(values), ascii(values), {v: 1 for v in values}, [v.upper() for v in values])",
    "import pandas as pd; print(pd.DataFrame({'a': values})); print(pd.Series(1, values).to_csv()); pd.Series(values)",
    "import polars as pl; pl.DataFrame({'a': [values[0], values[3]]})",
    "open(values[0] + '_report.txt', 'w').write('x'); {}[values[1]]",
    "print(' '.join(values[:2] * 997))",
    "print(('x ' + values[3]) * 211)",
    "import polars as pl; print(pl.DataFrame({f'column {n}': values[:1] for n in range(8)}))",
    "print(values[2].encode(), values[0][:15])",
    "print([values[1] + ', then', values[3]] * 173)",
    "import reprlib; print(reprlib.repr(values[3]))",
    "import pprint; pprint.pprint({'to': values}, width=24)",
    "await send(values[1], 1)",
    "read_table(values[0])",
    "import matplotlib.pyplot as plt; plt.title(values[0]); show(plt.gcf())",
]


@pytest.mark.parametrize("source", ["file", "tool"])
def test_no_canary_is_sent_however_a_program_shows_it(backend, source):
    with pd.ExcelWriter("people.xlsx") as book:
        pd.DataFrame({"n": [1]}).to_excel(book, sheet_name="other", index=False)
        pd.DataFrame({"id": range(4), "email": CANARIES}).to_excel(book, sheet_name="people", index=False)
    load = {
        "file": "values = list(read_table('people.xlsx', 'people').email)",
        "tool": "values = [p['contacts'][0]['EMAIL'] for p in await get_people()]",
    }
    script = [*map(program, [load[source], *SHOWS]), TOO_LONG, "Notes.", "Done."]
    result, model = run(script, backend=backend, files=["people.xlsx"] * (source == "file"))
    assert CANARIES[0] in result.programs[1].stdout and result.mode == "program"
    assert not re.findall(r".{30}canary.{30}", sent(model)) and '"image"' not in sent(model)


def test_a_placeholder_becomes_its_value_in_a_program_a_call_the_answer_and_the_output():
    received.clear()
    look = program("print((await get_people())[2]['contacts'][0]['EMAIL'])")
    script = [
        look,
        lambda r: program(f"print(await send(f'{placeholder(r)}{{1}}'[:-1]))"),
        lambda r: f"To {placeholder(r)}.",
    ]
    assert run(script)[0].answer == f"To {CANARIES[2]}."
    assert run([look, lambda r: json.dumps([placeholder(r)])], output_type=list[str])[0].output == [
        CANARIES[2]
    ]
    script = [call("get_people"), lambda r: call("send", to=placeholder(r)), "Sent."]
    assert "canary" not in sent(run(script, mode="classic")[1])
    assert received == [CANARIES[2], CANARIES[0]]


def test_a_run_dir_remembers_the_setting_and_the_values():
    save = program(
        "import json; json.dump([p['contacts'] for p in await get_people()], open('saved.txt', 'w'))"
    )
    with suppress(ModelError):
        run([save, HttpError(400)], run_dir="run")
    _, model = run([program("print(open('saved.txt').read())"), "Done."], run_dir="run", private=())
    assert "<email:" in sent(model) and "canary" not in sent(model)


def test_a_conversation_remembers_them_too():
    Path("in.json").write_text(json.dumps({"people": [{"contact": {"email": each}} for each in CANARIES]}))
    models = [ScriptedModel([program("print(open('in.json').read())"), "Done."]) for _ in range(2)]
    for model, private, files in zip(models, (["email"], ()), (["in.json"], ()), strict=True):
        with Agent(client=model.client(), backend="local", run_dir="chat", private=private) as agent:
            agent.run("Show it.", files=files)
    assert placeholder(models[0].requests[-1]) == placeholder(
        models[1].requests[-1]
    ) and "canary" not in sent(*models)


def test_what_cannot_be_hidden_is_an_error_and_a_name_that_matches_nothing_is_told():
    Path("pay.csv").write_text("name,salary\nSomeone,5100\n")
    with pytest.raises(UsageError, match="can't hide 'salary'"):
        run([], tools=(), files=["pay.csv"], private=["salary"])
    with pytest.raises(UsageError, match="can't hide 'id'"):
        run([program("await get_people()")], private=["id"])
    with pytest.raises(UsageError, match="'emial' matches no column"):
        run([], tools=(), files=["pay.csv"], private=["emial"])
    with pytest.warns(RuntimeWarning, match="'emial' matched no"):
        run(["Done."], private=["emial"])


def test_there_is_no_fallback():
    assert run([*(program(f"{n} / 0") for n in range(4)), "Failed."])[0].mode == "program"


def test_only_whole_tokens_are_replaced_and_each_comes_back():
    rng, redactor = random.Random(0), Redactor()
    values = [
        " ".join("".join(rng.choices("abcİé东", k=rng.randint(4, 6))) for _ in range(rng.randint(1, 3)))
        for _ in range(500)
    ]
    redactor.learn({"name": [*values, "abc", "Mark"]}, [], "a test")
    text = ", ".join(rng.sample(values, 100))
    assert re.fullmatch(r"<name:\w{12}>(, <name:\w{12}>){99}", hidden := redactor.hide(text))
    assert redactor.reveal(hidden) == text and redactor.hide(hidden) == hidden
    assert redactor.hide("abc Market Denmark") == "abc Market Denmark"


def test_keys_under_a_private_name_and_wrapped_values_are_hidden():
    redactor, street = Redactor(["email", "address"]), "Flat 2, 14 Long Canary Road, Upper Finchley"
    redactor.learn_from_result("tool", {"email": {"ada@example.com": "work"}, "address": {"street": street}})
    for text in (textwrap.fill(street, 20), pprint.pformat(street, width=20), "ada@example.com"):
        assert re.fullmatch(r"\W*<(address|email):\w+>\W*", hidden := redactor.hide(text))
        assert street in redactor.reveal(hidden) or "@" in text
    assert redactor.hide("street") == "street"


def test_the_items_of_ask_model_are_hidden_and_its_answers_come_back():
    code = "people = await get_people()\nprint(await ask_model('Who?', [f'From {people[0]}'], returns=str))"

    def script(request):
        if "output_config" in request.body:
            return json.dumps({"1": re.search(r"<email:\w+>", request.text)[0]})
        return "Done." if request.results else program(code)

    result, model = run(script, row_model="claude-haiku-5-5")
    assert result.programs[0].stdout == f"{CANARIES[:1]}\n" and "canary" not in sent(model)


def test_each_table_of_each_kind_of_file_is_searched():
    Path("two.csv").write_text("id,email\n1,canary-one\n2,canary-1b\n\n\nname,email,n\nx,canary-two,1\n")
    Path("stacked.csv").write_text(
        "Contact,Contact,Sales\nName,Email,Total\nx,canary-three,1\ny,canary-3b,2\n"
    )
    with zipfile.ZipFile("both.zip", "w") as archive:
        archive.writestr("a.csv", "email,n\ncanary-four,1\n"), archive.writestr("b.csv", "n,m\n1,2\n")
    with closing(sqlite3.connect("people.db")) as db:
        db.executescript("CREATE TABLE t (Email); INSERT INTO t VALUES ('canary-five')")

    def get_rows():
        return [
            namedtuple("Row", "id email")(1, "canary-six"),
            {"columns": ["email"], "rows": [["canary-seven"]]},
        ]

    code = (
        "await get_rows(); print(*['can' + 'ary-' + n for n in 'one two three four five six seven'.split()])"
    )
    _, model = run(
        [program(code), "Done."], [get_rows], files=["two.csv", "stacked.csv", "both.zip", "people.db"]
    )
    assert model.requests[-1].last_result.count("<email:") == 7


@pytest.mark.parametrize("run_dir", [None, "chat"])
def test_a_task_that_failed_to_start_leaves_no_file_unsearched(run_dir):
    Path("a.csv").write_text("email,n\ncanary-one,1\n")
    files = {"b.csv": b"email,n\ncanary-two,1\n", "bad.xlsx": b"PK\x03\x04" + bytes(99)}
    model = ScriptedModel(["One.", program("print(open('b.csv').read())"), "Two."])
    with Agent(client=model.client(), backend="local", private=["email"], run_dir=run_dir) as agent:
        agent.run("First.", files=["a.csv"])
        with pytest.raises(UsageError, match="can't be read"):
            agent.run("Second.", files=files)
        if run_dir:  # The conversation goes back to its last stored task.
            agent.run("Second.")
            assert "FileNotFoundError" in model.requests[-1].last_result
        else:
            with pytest.raises(UsageError, match="can't be read"):
                agent.run("Second.")
            assert len(model.requests) == 1
