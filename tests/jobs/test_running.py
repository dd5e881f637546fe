"""`toolscript exec` on a saved job: right, or stopped with the cause."""

from pathlib import Path

import openpyxl
import pytest

from tests.agent.row_model import ROW_MODEL, answering, row_requests, two_models
from tests.cli.driving import serving, toolscript
from tests.jobs.ledger import ANSWER, FEBRUARY, JANUARY, POST, READ, TOTAL, Books, save
from toolscript.testing import program

TOOLS = """
import os
from pathlib import Path
from toolscript import ToolError, tool

@tool(effect="write")
def post(account: str, amount: float) -> None:
    if account == "fuel" and Path("refuse").exists():
        raise ToolError("Refused.")
    with open("posted.txt", "a") as file:
        print(account, amount, file=file)

@tool(effect="read")
def balance() -> float:
    if Path("crash").exists():
        os._exit(9)
    return 0
"""
WITH_TOOLS = ["--tools", "tools.py", "--allow", "post"]


@pytest.fixture(scope="module")
def saved(tmp_path_factory):
    with pytest.MonkeyPatch.context() as patch:
        patch.chdir(tmp_path_factory.mktemp("saved"))
        return save([TOTAL], ANSWER, TOTAL)[0].job.read_text()


def run(*arguments, files=None, backend="local"):
    for name, text in (files or {}).items():
        Path(name).write_text(text)
        arguments += ("--file", name)
    return toolscript("exec", "monthly.py", "--backend", backend, *arguments)


def test_from_the_command_line_to_next_month(backend, monkeypatch):
    Path("january.csv").write_text(JANUARY)
    with serving(monkeypatch, [program(TOTAL), ANSWER, program(TOTAL)]):
        done = toolscript(
            "run", "Total it.", "--file", "january.csv", "--save-job", "monthly.py", "--backend", backend
        )
    assert (done.returncode, done.stdout.strip()) == (0, ANSWER)
    assert "toolscript exec monthly.py --file NEW_january.csv" in " ".join(done.stderr.split())
    monkeypatch.delenv("ANTHROPIC_API_KEY")
    done = run(files={"february.csv": FEBRUARY}, backend=backend)
    assert (done.returncode, done.stdout) == (0, "Total: 1,234.00\n")


@pytest.mark.parametrize(
    "text",
    [
        "amount,memo,account,date\n1000,x,rent,2027-02-03\n234,y,fuel,2027-02-17\n",
        "Ledger\n\n" + FEBRUARY + "Total,,1234\n",
        "date;account;amount\n03.02.2027;rent;999,50\n17.02.2027;fuel;234,50\n",
    ],
    ids=["moved and new columns", "a title and a total", "another locale"],
)
def test_changes_that_read_table_mends_give_the_right_figure(saved, text):
    Path("monthly.py").write_text(saved, newline="\r\n", encoding="utf-8-sig")
    done = run(files={"february.csv": text})
    assert (done.returncode, done.stdout) == (0, "Total: 1,234.00\n"), done.stderr


@pytest.mark.parametrize(
    ("text", "cause"),
    [
        (FEBRUARY.replace("amount", "net"), "the column 'amount' has gone. New columns: net"),
        (FEBRUARY.replace("234", "see memo"), "is now text. Put a number or nothing in row 3."),
        (FEBRUARY.replace("234", "open").replace("1000", "paid"), "Put a number or nothing in rows 2"),
        (FEBRUARY.replace("1000", "").replace("234", ""), "'amount' was number, and is now blank"),
        (FEBRUARY + "2027-02-20,rent,#N/A\n", "became blanks"),
        (FEBRUARY + "Total,,9999\n", "do NOT match"),
        (FEBRUARY.replace("1000", "€1000").replace("234", "€234"), "€ was dropped"),
        ("Amounts in thousands\n\n" + FEBRUARY, "NOT multiplied"),
        ("date,account,amount\n", "no data rows"),
        ("", "can't be read"),
    ],
)
def test_other_changes_stop_it_with_the_cause(saved, text, cause):
    Path("monthly.py").write_text(saved)
    done = run(files={"february.csv": text})
    assert (done.returncode, done.stdout) == (2, "")
    assert cause in " ".join(done.stderr.split())


def test_a_note_that_the_job_was_checked_with_may_come_again_but_not_go():
    Path("january.csv").write_text("Amounts in thousands, January\n\n" + JANUARY)
    save([TOTAL], ANSWER, TOTAL)
    assert run(files={"february.csv": "Ledger\nAmounts in thousands\n\n" + FEBRUARY}).returncode == 0
    assert "no longer holds" in " ".join(run(files={"february.csv": FEBRUARY}).stderr.split())


@pytest.mark.parametrize(
    "groups",
    [
        "df.groupby('account').amount.sum()",
        "df.assign(kind=df.account.str.upper()).pivot_table('amount', 'kind', aggfunc='sum').amount",
        "df.amount.groupby(df.account.map({'rent': 'fixed', 'fuel': 'varies'})).sum()",
    ],
)
def test_a_new_blank_key_stops_it(groups):
    job = READ + f"try:\n    print({groups}.sum())\nexcept Exception:\n    print(0)"
    save([job], ANSWER, job)
    done = run(files={"february.csv": FEBRUARY.replace("fuel", "")})
    assert (done.returncode, done.stdout) == (1, "")
    assert "is blank. The job was checked on files that had none" in " ".join(done.stderr.split())
    assert run(files={"february.csv": FEBRUARY}).stdout == "1234\n"


def test_blanks_that_do_not_bear_on_the_figures_are_allowed(saved):
    one, every = FEBRUARY.replace("fuel", ""), FEBRUARY.replace("fuel", "").replace("rent", "")
    job = READ + "print(df.groupby('account', dropna=False).amount.sum().sum())"
    save([job], ANSWER, job)
    assert run(files={"february.csv": one}).stdout == "1234\n"
    assert "was text, and is now blank" in " ".join(run(files={"february.csv": every}).stderr.split())
    Path("monthly.py").write_text(saved)  # It doesn't use that column.
    assert run(files={"february.csv": every}).stdout == "Total: 1,234.00\n"
    Path("january.csv").write_text(JANUARY + "2027-01-30,,5\n")
    job = job.replace(", dropna=False", "")
    save([job], ANSWER, job)
    done = run(files={"february.csv": one})
    assert (done.stdout, "left out the rows" in " ".join(done.stderr.split())) == ("1000\n", True)


def test_a_category_that_is_spelt_anew_stops_it():
    job = READ + "print(df[df.account == 'rent'].amount.sum())"
    save([job], "1,299.50", job)
    for text in (FEBRUARY.replace("rent", "lease"), FEBRUARY + "2027-02-20,Rent,5\n"):
        done = run(files={"february.csv": text})
        assert (done.returncode, "that may stand for" in " ".join(done.stderr.split())) == (2, True)
    assert run(files={"february.csv": FEBRUARY.replace("fuel", "food")}).stdout == "1000\n"
    assert run(files={"february.csv": FEBRUARY.replace("rent", "fuel")}).stdout == "0\n"


def test_amounts_in_another_unit_stop_it():
    def ledger(first, scale):
        return "id,amount\n" + "".join(f"{first + n},{(n % 7 + 1) * scale}\n" for n in range(28))

    Path("january.csv").write_text(ledger(1, 10))
    job = READ + "print(df.id.count(), df.amount.sum())"
    save([job], "1,120", job)
    assert run(files={"february.csv": ledger(9000, 50)}).stdout == "28 5600\n"
    done = run(files={"february.csv": ledger(29, 1000)})
    assert (done.returncode, "was 40, and is now 4000" in " ".join(done.stderr.split())) == (2, True)


def test_a_job_that_reads_with_pandas_gets_no_mending():
    job = TOTAL.replace("read_table", "__import__('pandas').read_csv")
    save([TOTAL], ANSWER, job)
    assert run(files={"february.csv": FEBRUARY}).stdout == "Total: 1,234.00\n"
    assert run(files={"february.csv": FEBRUARY + "Total,,1234\n"}).returncode == 2


def test_a_job_that_names_months_columns_stops_at_a_new_month():
    Path("january.csv").write_text("account,Dec,Jan\nrent,1000,609.75\nfuel,0,0\n")
    job = READ + "print(df[['Dec', 'Jan']].sum().sum())"
    assert save([job], ANSWER, job)[0].job
    done = run(files={"february.csv": "account,Dec,Jan,Feb\nrent,1000,609.75,5\nfuel,0,0,0\n"})
    assert (done.returncode, "'Feb' is a new period" in " ".join(done.stderr.split())) == (2, True)


def test_the_check_reads_as_the_job_does():
    def save_book(name, header, amount):
        book = openpyxl.Workbook()
        book.active.append(["Cover"])
        for row in (header, ["rent", amount]):
            (book["Data"] if "Data" in book else book.create_sheet("Data")).append(row)
        book.save(name)

    save_book("one.xlsx", ["account", "amount"], 1609.75)
    job = "print(read_table('one.xlsx', sheet='Data', types={'amount': float}).amount.sum())"
    save([job], ANSWER, job, files=["one.xlsx"])
    save_book("two.xlsx", ["account", "amount"], 5)
    assert run("--file", "two.xlsx").stdout == "5.0\n"
    save_book("two.xlsx", ["client", "amount"], 5)
    assert "'account' has gone" in " ".join(run("--file", "two.xlsx").stderr.split())


def test_files_are_matched_by_name_then_by_columns_and_never_by_a_guess():
    Path("december.csv").write_text(FEBRUARY)
    Path("rates.csv").write_text("code,rate\nEUR,2\n")
    job = (
        READ
        + "print((df.amount.sum() - read_table('december.csv').amount.sum()) * read_table('rates.csv').rate[0])"
    )
    save([job], "Up by 751.50.", job, files=["january.csv", "december.csv", "rates.csv"])
    rates = {"fx.csv": "code,rate\nEUR,4\n"}
    assert run("--file", "january.csv", "--file", "december.csv", files=rates).stdout == "1503.0\n"
    for files in ({"a.csv": JANUARY, "b.csv": FEBRUARY}, {"january.csv": JANUARY, "february.csv": FEBRUARY}):
        done = run(files=files | rates)
        assert done.returncode == 2
        assert "--file-as" in done.stderr
    done = run("--file-as", "january.csv", "february.csv", files={"a.csv": JANUARY} | rates)
    assert done.stdout == "-1503.0\n"
    assert "Give one --file for each input" in " ".join(run(files=rates).stderr.split())
    assert "no input 'may.csv'" in run("--file-as", "may.csv", "a.csv").stderr


def test_a_damaged_header_never_turns_the_checks_off(saved):
    for text in (saved.replace('"number"}', '"number"'), saved.replace("format 1", "format 2")):
        Path("monthly.py").write_text(text)
        assert run(files={"february.csv": FEBRUARY}).returncode == 2
    Path("monthly.py").write_text('"""My own notes."""\n' + saved)
    assert run(files={"february.csv": FEBRUARY}).returncode == 0


def test_after_a_crash_or_a_failed_write_the_same_command_repeats_no_write():
    job = READ + "await post(df.account[0], df.amount[0])\nawait balance()\n"
    job += POST.replace("df[[", "df[1:][[").replace("])", "], return_exceptions=True)")
    save([job], "Posted.", job, books=Books())
    Path("tools.py").write_text(TOOLS)
    february = {"february.csv": FEBRUARY}
    assert "Give its tools" in " ".join(run(files=february).stderr.split())
    Path("crash").touch()
    assert run(*WITH_TOOLS, files=february).returncode == 9
    Path("crash").rename("refuse")
    done = run(*WITH_TOOLS, files={"march.csv": JANUARY})
    assert (done.returncode, "on other files" in " ".join(done.stderr.split())) == (2, True)
    assert run(*WITH_TOOLS, files=february).returncode == 1
    Path("refuse").unlink()
    assert run(*WITH_TOOLS, files=february).returncode == 0
    assert Path("posted.txt").read_text().splitlines() == ["rent 1000.0", "fuel 234.0"]
    assert list(Path().glob("monthly.py.*")) == []


def test_a_job_that_uses_ask_model_says_so_and_needs_a_key(monkeypatch):
    job = READ + "fixed = await ask_model('A fixed cost?', df.account, bool)\nprint(df.amount[fixed].sum())"
    steps = [program(job), "1,299.50", program(job.replace("A fixed", "Fixed")), program(job)]
    model = two_models(steps, answering(lambda item: str(item == "rent").lower()))
    Path("january.csv").write_text(JANUARY)
    with model.serve() as url, monkeypatch.context() as patch:
        patch.setenv("ANTHROPIC_BASE_URL", url)
        patch.setenv("ANTHROPIC_API_KEY", "scripted")
        options = ["--save-job", "monthly.py", "--row-model", ROW_MODEL, "--backend", "local"]
        toolscript("run", "Total the fixed costs.", "--file", "january.csv", *options)
        assert len(row_requests(model)) == 1
        assert "uses ask_model" in Path("monthly.py").read_text()
        assert run(files={"february.csv": FEBRUARY}).stdout == "1000\n"
    done = run(files={"february.csv": FEBRUARY})
    assert (done.returncode, "needs a key" in " ".join(done.stderr.split())) == (2, True)
