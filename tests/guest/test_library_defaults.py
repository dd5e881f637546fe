import re

import pytest

IMPORTS = "import numpy as np, pandas as pd, polars as pl\n"


@pytest.mark.parametrize(
    "shown",
    [
        "pd.DataFrame({'total': amounts})",
        "pd.Series(amounts).describe()",
        "pd.Series(1, index=amounts)",
        "pd.DataFrame({'total': amounts}).to_string()",
        "pd.Series(amounts, dtype='Float64')",
        "np.array(amounts)",
        "pl.DataFrame({'total': amounts})",
        "pl.Series(amounts).describe()",
    ],
)
@pytest.mark.parametrize("amount", ["12345678.91", "9876543210123.45"])
def test_money_is_printed_with_its_cents(box, shown, amount):
    for code in (f"print({shown})", shown):
        summary = box.run(f"{IMPORTS}amounts = [{amount}, 1000 / 3, 1e-9]\n{code}").summary
        assert amount in summary or (amount[:-1] in summary and "Float64" in shown), summary
        assert not re.search(r"\de\+?\d", summary), summary


@pytest.mark.parametrize("kind", ["pd.Series", "np.array", "pl.Series"])
def test_a_small_number_is_not_printed_as_zero(box, kind):
    printed = box.run(f"{IMPORTS}print({kind}([1.2e-7, 12345678.91]))").stdout
    assert re.search(r"1\.20*e-07|0\.00000012", printed), printed


def test_a_program_s_own_format_is_kept(box):
    code = f"{IMPORTS}print(pd.Series([12345678.91]).to_string(float_format='%.1e'))"
    assert "1.2e+07" in box.run(code).stdout


def test_duckdb_has_no_progress_bar(box):
    code = """
import duckdb
ask = "SELECT current_setting('enable_progress_bar')"
[each.sql(ask).fetchall()[0][0] for each in (duckdb, duckdb.connect())], '__file__' in globals()"""
    assert box.run(code).value == "([False, False], False)"


@pytest.mark.parametrize(
    ("grouping", "key"),
    [
        ("df.groupby('team').n.sum()", "team"),
        ("df.groupby(['n', 'team']).size()", "team"),
        ("[name for name, rows in df.groupby('team')]", "team"),
        ("df.set_index('team').groupby(level=0).n.sum()", "team"),
        ("df.pivot_table('n', 'team')", "team"),
        ("pd.crosstab(df.n, df.team)", "col_0"),
        ("df.groupby(pd.cut(df.n, [0, 2])).size()", "n"),
        ("df.groupby(df.day.dt.to_period('M')).n.sum()", "day"),
        ("df.groupby(pd.Grouper(key='day', freq='MS')).n.sum()", "day"),
        ("df.resample('MS', on='day').n.sum()", "day"),
        ("df.groupby('team', dropna=False).n.sum()", None),
        ("df.dropna().groupby('team').n.sum()", None),
        ("df.dropna().resample('MS', on='day').n.sum()", None),
        ("df[:0].groupby('team').n.sum()", None),
    ],
)
def test_rows_that_a_grouping_leaves_out_get_a_note(box, grouping, key):
    table = "{'team': ['a', None, 'b'], 'n': [1, 2, 3], 'day': pd.to_datetime(['2027-01-05', None, '2027-02-01'])}"
    run = box.run(f"{IMPORTS}df = pd.DataFrame({table})\n{grouping}")
    assert run.error is None
    assert [f"rows whose {key!r} is blank" in note for note in run.notes] == [True] * bool(key)
