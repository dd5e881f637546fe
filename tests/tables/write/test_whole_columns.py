"""A column that is spelt whole by Arrow comes out as its values do one by one."""

import random
from decimal import Decimal

import numpy as np
import openpyxl
import pandas as pd
import pytest

from tests.tables.write.workbooks import saved
from toolscript.tables import write_table

PICK = random.Random(0)
PIECES = [
    "a",
    "é",
    " ",
    "\u00a0",
    "\n",
    "\r",
    "\t",
    '"',
    ",",
    "&",
    "<",
    "=",
    "-",
    "1",
    "＝",
    "_x0041_",
    "\x07",
]
COLUMNS = {
    "floats": [
        0.0,
        -0.0,
        1.0,
        np.inf,
        *(round(PICK.uniform(-9, 9), n % 18) * 10.0 ** (n % 25 - 7) for n in range(400)),
    ],
    "integers": pd.array([0, -7, 10**14, None], "Int64"),
    "booleans": pd.array([True, None, False], "boolean"),
    "texts": ["".join(PICK.choices(PIECES, k=n % 4)) for n in range(400)],
    "days": np.array(["1899-01-01", "1900-02-28", "2024-02-29", "NaT", "9999-12-31"], "M8[us]"),
    "moments": np.array(["2024-01-31", "2024-01-31T10:00:07", "1969-12-31T23:59:59.5"], "M8[us]"),
}


def written(column, name):
    write_table(pd.DataFrame({"key": 1, "value": column}), name)
    if name.endswith("xlsx"):
        return saved(name)
    with open(name, "rb") as file:
        return file.read().split(b"\r\n1,")


@pytest.mark.parametrize("name", ["out.csv", "out.xlsx"])
@pytest.mark.parametrize("kind", COLUMNS)
def test_a_typed_column_and_one_of_mixed_objects_agree(kind, name):
    column = pd.Series(COLUMNS[kind])
    whole = written(column, name)
    one_by_one = written(pd.Series([*column.astype(object), Decimal(1)], dtype=object), name)
    assert one_by_one[: len(column)] == whole[:-1]
    assert one_by_one[len(column)] == (whole[-1].removesuffix(b"\r\n") if name == "out.csv" else whole[-1])


def test_one_value_deep_in_a_column_decides_its_format():
    frame = pd.DataFrame({"x": 1.0, "at": pd.Timestamp("2024-01-31"), "id": 1}, range(5000))
    frame.loc[4321] = [1.125, pd.Timestamp("2024-01-31 10:00"), 10**16]
    write_table(frame, "out.xlsx")
    x, at, key = openpyxl.load_workbook("out.xlsx").active[2]
    assert (x.number_format, at.number_format, key.value) == ("#,##0.000", "yyyy-mm-dd hh:mm:ss", "1")
