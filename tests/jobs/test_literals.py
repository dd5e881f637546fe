"""Which figures an answer took from programs, and which literals a job may not hold."""

import pytest

from toolscript.jobs.figures import figures_from
from toolscript.jobs.literals import LiteralCheck, is_about

PRINTED = (
    "rows 1204\ntotal 309347.4\nshare 0.12345\nlate 7\nmedian 45\naccount 4010\nvat 0.195\nfrom 2027-01-04"
)
ANSWER = (
    "1. Total: $309,347.40 (12.3%), of 1,204 rows.\n2. 7 are late, the median is 45, 4010 leads. Over 500."
)
TASK = "Total sales-2027-01.csv, and count those over 500."


def check(code, task=TASK):
    figures = figures_from(ANSWER, PRINTED, task)
    profile = '- "sales-2027-01.csv": 1,204 rows; columns: "Form 1099" text'
    return LiteralCheck(task, ["sales-2027-01.csv"], profile, [("vat = 0.195", PRINTED)], figures).of(code)


@pytest.mark.parametrize(
    ("answer", "taken"),
    [
        (ANSWER, ["309,347.40", "12.3%", "1,204", "7", "45", "4010"]),
        ("About 309k, or 0.3 million.", ["309k", "0.3 million"]),
        ("Summe: 309.347,40 EUR in 1.204 Zeilen", ["309.347,40", "1.204"]),
        ("EUR309,347, in Q4, by 3 steps, not 309,348.", ["EUR309,347"]),
    ],
)
def test_figures_are_found_however_they_are_spelt(answer, taken):
    assert [figure.text for figure in figures_from(answer, PRINTED, TASK)] == taken


@pytest.mark.parametrize(
    "code",
    [
        "total = 309347.4",
        "print(x / 309_347)",
        "print(f'{x} of 309,347.40')",
        "assert len(df) == 1204",
        "assert df.shape[0] == 1204",
        "print('7 are late')",
        "print('late', 7)",
        "df[df.amount > 45]",
        "df[df.month == '2027-01']",
        "df[df.date < '2027-02-01']",
        "df[df.date < '01/02/2027']",
        "df[df.date.dt.month == 1]",
        "df[df.date.dt.year.isin([2026])]",
        "year = 2027",
        "name = 'sales-2027-01.csv'\nprint(name[6:13])",
        "Path('sales-2027-01.csv').stem",
        "re.search(pattern, 'sales-2027-01.csv')",
        "date(2026, 12, 31)",
        "print('January total')",
        "read_table(x, sheet='Jan 27')",
        "read_table(x, sheet='Jan')",
        "write_table(df, 'report_202701.xlsx')",
    ],
)
def test_these_are_sent_back(code):
    assert check(code).copied


@pytest.mark.parametrize(
    "code",
    [
        "read_table('sales-2027-01.csv')['Form 1099']",
        "df[df.amount > 500].amount * 0.195",
        "print(f'{x * 100:,.2f} {y:45}', round(z, 2), df.head(7))",
        "df[df.account == 4010], {4010: 'sales'}",
        "plot(rotation=45, width=2000)",
        "pd.Timestamp('1899-12-30') + days / 365",
        "df.date.dt.strftime('%B %Y'), df.date.dt.to_period('M')",
        "print('This may be a market decision')",
        "names = 'Jan Feb Mar Apr May June July Aug Sep Oct Nov Dec'.split()",
        "'''For January: 309,347.40'''  # 2027-01",
    ],
)
def test_these_may_stay(code):
    assert check(code).copied == []


def test_a_period_that_the_task_named_stays_and_is_recorded():
    literals = check("df[df.joined >= '2020-03-01']", "Count those who joined since March 2020.")
    assert (literals.copied, literals.periods) == ([], ["2020-03-01"])
    assert check("df[df.date >= '2027-01-01']", "Count those who joined since March 2020.").copied


def test_which_periods_are_about_a_month():
    about = ["January", "jan 27", "2027-01", "202701", "2027-01-31", "31/01/2027", "2027-02-01", "month 1"]
    others = ["March", "2026-01", "2027", "2027-03-01", "2027-02-15", "month 2"]
    assert [period for period in about + others if is_about(period, 2027, 1)] == about
