"""Spelling a whole column at once, with Arrow.

Arrow spells only the ordinary values, for which it gives just what Python would. It leaves a null for any other,
and `with_the_rest` hands those to the function that defines the format.
"""

from collections.abc import Callable
from contextlib import suppress
from typing import Any

import numpy as np
import pandas as pd
import pyarrow as pa
import pyarrow.compute as pc

from toolscript_guest.tables.excel.values import MAX_DIGITS
from toolscript_guest.tables.text.shapes import STRING, Texts
from toolscript_guest.tables.write.frames import column_values

_FIRST_MOMENT, _LAST_MOMENT = np.datetime64("1900-03-01", "s"), np.datetime64("9999-12-31", "s")
_ARROW_TYPES = {str: STRING, int: pa.int64(), float: pa.float64(), bool: pa.bool_()}


def to_arrow(column: pd.Series) -> Any:
    """Return a column of texts, numbers, booleans or times in whole seconds as an Arrow array. Else, nulls."""
    dtype, kind = column.dtype, None
    if isinstance(dtype, np.dtype) and dtype.kind == "M":
        moments = column.to_numpy()
        seconds = moments.astype("M8[s]")
        return pa.array(
            seconds, mask=~((seconds == moments) & (seconds >= _FIRST_MOMENT) & (seconds < _LAST_MOMENT))
        )
    if isinstance(dtype, pd.StringDtype):
        kind = STRING
    elif pd.api.types.is_object_dtype(dtype):
        types = set(map(type, column.to_numpy())) - {type(None)}
        kind = _ARROW_TYPES.get(types.pop()) if len(types) == 1 else None
    elif not isinstance(dtype, pd.SparseDtype) and (dtype.kind in "biu" or dtype in ("float64", "Float64")):
        kind = _ARROW_TYPES[{"b": bool, "f": float}.get(dtype.kind, int)]
    if kind is not None:
        with suppress(pa.ArrowException, OverflowError, UnicodeError):  # Past 64 bits, or half a character.
            array = pa.array(column, kind, from_pandas=True)
            return array.combine_chunks() if isinstance(array, pa.ChunkedArray) else array
    return pa.nulls(len(column))


def number_texts(array: Any) -> Any:
    """Spell numbers as `repr` does, with a null for one that is very long, very large or very small."""
    if pa.types.is_null(array.type):
        return array
    numbers, is_whole = (
        abs(array.to_numpy(zero_copy_only=False).astype(float)),
        pa.types.is_integer(array.type),
    )
    is_ordinary = (
        numbers < 10**MAX_DIGITS if is_whole else (numbers < 1e10) & ((numbers >= 1e-4) | (numbers == 0))
    )
    texts = (array if is_ordinary.all() else pc.if_else(is_ordinary, array, None)).cast(STRING)
    if not is_whole and (lacks_point := is_ordinary & (numbers == np.floor(numbers))).any():
        texts = pc.replace_with_mask(texts, lacks_point, joined(texts.filter(lacks_point), ".0"))
    return texts


def with_the_rest(texts: Any, column: pd.Series, spell: Callable[[int, Any], str]) -> Any:
    """Fill in the nulls: a blank stays empty, and `spell` gets any other value with its position."""
    texts = texts.cast(STRING)
    if not texts.null_count:
        return texts
    is_left = np.array(texts.is_null()) & column.notna().to_numpy(bool)
    if len(positions := np.flatnonzero(is_left)):
        values = zip(positions.tolist(), column_values(column.iloc[positions]), strict=True)
        rest = Texts.of(["" if value is None else spell(at, value) for at, value in values])
        texts = pc.replace_with_mask(texts, is_left, rest.values)
    return texts.fill_null("")


def joined(*parts: Any, separator: str = "") -> Any:
    """Join Arrow strings and constants, row by row. A null in any part makes a null."""
    return pc.binary_join_element_wise(
        *(pa.scalar(part, STRING) if isinstance(part, str) else part for part in (*parts, separator))
    )
