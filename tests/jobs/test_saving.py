"""A job is saved only if, run afresh, it does what its task did."""

import ast
from pathlib import Path

import pytest
from pydantic import BaseModel

from tests.jobs.ledger import ANSWER, POST, READ, TOTAL, Books, save
from toolscript import Agent, Permissions, UsageError
from toolscript.testing import ScriptedModel, program


def test_a_job_is_plain_python_under_a_header(backend):
    text = 'Total it.\n"""\rimport os'
    result, refusals = save([READ, "print(df.amount.sum())"], ANSWER, TOTAL, backend=backend, text=text)
    assert (result.job, result.answer, refusals, len(result.programs)) == (Path("monthly.py"), ANSWER, [], 2)
    saved = result.job.read_text()
    assert ast.dump(ast.parse(saved)) == ast.dump(ast.parse(TOTAL))
    assert '# task: "Total it.\\n' in saved
    assert '{"date": "date", "account": "text", "amount": "number"}' in saved
    assert result.save_report("report.html").exists()


def test_the_model_gets_two_more_tries_and_then_a_warning_says_why():
    wrong = READ + "print(df.amount[1:].sum())"
    result, refusals = save([TOTAL], ANSWER, "print(df.amount.sum())", wrong, TOTAL)
    assert result.job
    assert "NameError" in refusals[0]
    assert "didn't print these figures of your answer: 1,609.75" in refusals[1]
    with pytest.warns(RuntimeWarning, match=r"None of the model's 3 programs.*1,609.75"):
        result, _ = save([TOTAL], ANSWER, wrong, wrong, wrong, save_job="other.py")
    assert (result.job, result.stop_reason, Path("other.py").exists()) == (None, "done", False)


def test_a_copied_figure_or_period_is_sent_back():
    period = READ + "print(df[df.date >= '2027-01-01'].amount.sum())"
    result, refusals = save([TOTAL], ANSWER, "print('Total: 1,609.75')", period, TOTAL)
    assert result.job
    assert "line 1: 1,609.75" in refusals[0]
    assert "line 2: 2027-01-01" in refusals[1]


def test_a_name_that_the_task_found_is_sent_back_and_a_category_may_stay():
    rows = [
        f"Vendor {a}{b},{'paid' if b < 'd' else 'open'},{ord(a) + ord(b)}" for a in "ABCDEFG" for b in "abcde"
    ]
    Path("january.csv").write_text("\n".join(["vendor,status,amount", *rows]))
    look = READ + "print(df.status.unique(), df.vendor[df.amount.idxmax()])"
    open_total = "print('open', df[df.status == 'open'].amount.sum())\n"
    computed = READ + open_total + "print(df.vendor[df.amount.idxmax()])"
    printed, picked = (
        READ + open_total + line for line in ("print('Largest: Vendor Ge')", "df[df.vendor == 'Vendor Ge']")
    )
    answer = "Vendor Ge is the largest, and 2,359 is open."
    result, refusals = save([look, open_total], answer, printed, picked, computed)
    assert result.job and [text.count("line 3: Vendor Ge.") for text in refusals] == [1, 1]


def test_a_period_that_the_task_names_may_stay_unless_it_is_the_files_own():
    text = "Total January 2027, for accounts open since 2020-03-01."
    this_month, since = (
        TOTAL + f"assert df.date.min() >= __import__('pandas').Timestamp('{day}')"
        for day in ("2027-01-01", "2020-03-01")
    )
    result, refusals = save([TOTAL], ANSWER, this_month, since, text=text)
    assert "the month of january.csv" in refusals[0]
    assert '# periods: ["2020-03-01"]' in result.job.read_text()


def test_writes_must_be_the_same_and_the_check_makes_none():
    books, job = Books(), READ + "await clear()\n" + POST
    lacking, late = job.replace("df[[", "df[1:][["), READ + POST + "await clear()"
    result, refusals = save([job], "Posted.", lacking, late, job, books=books)
    assert result.job
    assert "left out calls that the task made and that may write: 1 of post" in refusals[0]
    assert "order: clear, post" in refusals[1]
    assert (len(books.posted), result.calls.total) == (3, 4)
    books, caught = Books(), job + "try:\n    await post('tax', 5)\nexcept ToolError:\n    pass"
    result, refusals = save([job], "Posted.", job + POST, caught, job, books=books)
    assert "repeated writes" in refusals[0]
    assert "calls that the task didn't make: 1 of post" in refusals[1]
    assert len(books.posted) == 3


def test_writes_of_a_failed_program_and_of_a_dry_run_count_once():
    for permissions in (Permissions(allow=["*"]), Permissions(dry_run=True)):
        programs = [READ + POST + "1 / 0", READ + POST]
        result, refusals = save(programs, "Posted.", READ + POST, books=Books(), permissions=permissions)
        assert result.job
        assert refusals == []


def test_reads_get_their_recorded_results_and_failures():
    books = Books()
    job = READ + "print('before', await balance())\n" + POST + "print('after', await balance())\n"
    job += "owners = await owner.map(df.account, return_exceptions=True)\n"
    job += "print('unknown', sum(isinstance(each, ToolError) for each in owners))"
    result, refusals = save(["await balance()", job], "From 0 to 1609.75, with 1 unknown.", job, books=books)
    assert result.job
    assert (refusals, books.reads) == ([], 6)


@pytest.mark.parametrize(("name", "place"), [("out.xlsx", "B2 of sheet 1"), ("out.csv", "line 2")])
def test_files_must_have_the_same_cells(name, place):
    job = READ + f"write_table(df.groupby('account', as_index=False).amount.sum(), '{name}')"
    other_sum = job.replace("amount.sum()", "amount.agg(lambda each: sum(each[::-1] * 3) / 3)")
    result, refusals = save([job], "Saved.", READ, job.replace("df.g", "df.assign(amount=1).g"), other_sum)
    assert f"didn't write {name}" in refusals[0]
    assert f"first at {place}" in refusals[1]
    assert [path.name for path in result.files] == [name]
    assert result.job


def test_the_typed_output_must_be_the_same():
    class Totals(BaseModel):
        total: float

    job = READ + "finish({'total': df.amount.sum()})"
    result, refusals = save([job], "", job.replace("sum", "max"), job, output_type=Totals)
    assert "same output" in refusals[0]
    assert (result.output, result.job) == (Totals(total=1609.75), Path("monthly.py"))


def test_a_fixed_last_row_is_sent_back():
    ranged = TOTAL.replace("'january.csv'", "'january.csv', range='A1:C4'")
    result, refusals = save([TOTAL], ANSWER, ranged, ranged.replace("C4", "C"))
    assert "fixed last row" in refusals[0]
    assert result.job


@pytest.mark.parametrize(
    ("answer", "jobs", "options", "cause"),
    [
        ("It looks fine.", [], {}, "nothing to check"),
        (ANSWER, [], {"max_rounds": 1}, "stopped at max_rounds"),
        (ANSWER, [], {}, "The script has no more replies"),
    ],
)
def test_no_job_costs_the_task_nothing(answer, jobs, options, cause):
    with pytest.warns(RuntimeWarning, match=cause):
        result, _ = save([TOTAL], answer, *jobs, **options)
    assert (result.job, result.answer) == (None, answer)


def test_private_values_stay_out_of_the_refusals_and_placeholders_out_of_the_job():
    Path("january.csv").write_text("email,amount\nada@example.com,1609.75\nbob@example.com,0\n")
    look = TOTAL + "print(df.email[0])"

    def with_placeholder(request):
        return program(TOTAL + f"print({request.results[0].text.splitlines()[1]!r})")

    model = ScriptedModel(
        [program(look), ANSWER, with_placeholder, program(look + "\n1 / 0"), program(TOTAL)]
    )
    with Agent(client=model.client(), backend="local", private=["email"]) as agent:
        assert agent.run(
            "Total it.", files={"january.csv": Path("january.csv").read_bytes()}, save_job="job.py"
        ).job
    assert "holds a placeholder" in model.requests[3].last_result
    assert "ZeroDivisionError" in model.requests[4].last_result
    assert "ada@" not in str([request.body for request in model.requests])


def test_writes_that_waited_for_approval_are_in_the_record():
    books, options = Books(), {"run_dir": "run", "permissions": Permissions(approve=lambda requests: "later")}
    assert save([READ + POST], "", books=books, **options)[0].stop_reason == "paused"
    options["permissions"] = Permissions(approve=lambda requests: True)
    result, refusals = save([], "Posted.", READ, READ + POST, books=books, **options)
    assert "3 of post" in refusals[0]
    assert (result.job, len(books.posted)) == (Path("monthly.py"), 3)


def test_a_file_that_is_no_job_is_never_replaced():
    Path("monthly.py").write_text("TOOLS = []")
    with pytest.raises(UsageError, match="is not a saved job"):
        save([TOTAL], ANSWER, TOTAL)


def test_a_run_dir_keeps_the_record_and_the_job():
    books, options = Books(), {"run_dir": "run"}
    with pytest.warns(RuntimeWarning):
        save([READ + POST], "Posted.", books=books, **options)
    result, _ = save([], "", READ + POST, books=books, **options)
    text = result.job.read_text()
    result.job.unlink()
    result, _ = save([], "", books=books, **options)
    assert (result.job.read_text(), result.answer, len(books.posted)) == (text, "Posted.", 3)


def test_calls_that_were_not_recorded_cannot_be_checked():
    save([TOTAL + POST], ANSWER, books=Books(), run_dir="run", save_job=None)
    with pytest.warns(RuntimeWarning, match="weren't recorded"):
        assert save([], "", TOTAL, books=Books(), run_dir="run")[0].job is None


def test_the_agent_goes_on_from_its_answer():
    model = ScriptedModel([program("print(6 * 7)"), "It is 42.", program("print(6 * 7)"), "Yes."])
    with Agent(client=model.client(), backend="local") as agent:
        assert agent.run("Multiply.", save_job="job.py").job
        assert len(agent.run("Sure?").messages) == 6
    assert model.rejections == []
