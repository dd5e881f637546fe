"""Columns of text, changed only where two spellings that look alike would split one key in two."""

import unicodedata
from typing import Any

import numpy as np
import pandas as pd

TEXT = pd.StringDtype(na_value=np.nan)


def blanked(column: pd.Series) -> pd.Series:
    """With the cells that hold only white space missing."""
    if TEXT.storage == "python" and not any(map(str.isspace, _values(column.array))):
        return column
    spaces = column.str.isspace()
    return column.mask(spaces) if spaces.any() else column


def is_clean(column: pd.Series) -> bool:
    """Whether no value has white space around it or a separate accent. This is the common, fast case."""
    if TEXT.storage == "pyarrow":
        if not column.str.strip().array.equals(column.array):
            return False
        values = _values(column.array[~column.str.isascii().to_numpy()].unique())
    else:
        values = _values(column.array)
        if list(map(str.strip, values)) != values:
            return False
    return unicodedata.is_normalized("NFC", "\n".join(values))


def tidy(column: pd.Series, remarks: list[str]) -> pd.Series:
    if not unicodedata.is_normalized("NFC", "\n".join(_values(column.array))):
        column = column.str.normalize("NFC")
        remarks.append("separate accents were joined to their letters (Unicode NFC)")
    trimmed = column.str.strip()
    padded = (trimmed != column) & column.notna()
    has_twin = padded & trimmed.isin(set(_values(column[~padded].array)))
    if has_twin.any():
        remarks.append("spaces were trimmed from values that also occur without them")
    if (padded & ~has_twin).any():
        remarks.append("some values have spaces around them, so use .str.strip() before matching")
    return column.mask(has_twin, trimmed)


def _values(array: Any) -> list[str]:
    values: list[str] = np.asarray(array.dropna(), dtype=object).tolist()
    return values
