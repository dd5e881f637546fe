"""Writing CSV and TSV files."""

import codecs
import re
from datetime import datetime, time
from pathlib import Path
from typing import Any

import numpy as np
import pandas as pd
import pyarrow as pa
import pyarrow.compute as pc

from toolscript_guest.tables.excel.values import as_text
from toolscript_guest.tables.formula import Formula
from toolscript_guest.tables.text.numbers import spelling_of
from toolscript_guest.tables.text.shapes import Texts, buffers_of
from toolscript_guest.tables.write.frames import column_values, row_chunks
from toolscript_guest.tables.write.strings import joined, number_texts, to_arrow, with_the_rest

_STARTS_FORMULA = re.compile(r"[\t\r]|\s*[-+=@＝＋－＠]")
_MAY_START_FORMULA = np.isin(np.arange(256), [*range(33), *b"-+=@", 0xC2, 0xE1, 0xE2, 0xE3, 0xEF])
"""By a text's first byte in UTF-8."""


def write_delimited(frame: pd.DataFrame, path: Path, separator: str, raw: bool) -> int:
    """Write a header and the rows. Unless `raw`, texts that would run as formulas are guarded: returns how many."""
    fields = _Fields(separator, raw, is_alone=frame.shape[1] == 1)
    only_dates = [_has_only_dates(column) for _, column in frame.items()]
    pieces = [fields.lines([fields.of(pd.Series([name], dtype=object), False) for name in frame.columns])]
    for _, chunk in row_chunks(frame):
        pieces.append(fields.lines(list(map(fields.of, chunk, only_dates))))
    with path.open("wb") as file:
        if not raw and any(piece.max(initial=0) > 127 for piece in pieces):
            file.write(codecs.BOM_UTF8)  # Without it, Excel reads the file in the machine's legacy encoding.
        file.writelines(pieces)
    return fields.guarded


class _Fields:
    """Spells values as fields, and counts the texts that it guards with an apostrophe."""

    def __init__(self, separator: str, raw: bool, is_alone: bool) -> None:
        self._separator, self._raw = separator, raw
        self._blank = '""' if is_alone else ""  # A blank line would be no row at all.
        self.guarded = 0

    def of(self, column: pd.Series, only_dates: bool) -> Any:
        """Return a column's fields as Arrow strings."""
        array = to_arrow(column)
        if pa.types.is_large_string(array.type):
            data, bounds = buffers_of(array)
            is_risky = _MAY_START_FORMULA[data.take(bounds[:-1], mode="clip")] if len(data) else False
            texts = pc.if_else(is_risky, None, array) if np.any(is_risky) and not self._raw else array
        elif pa.types.is_timestamp(array.type):
            texts = array.cast(pa.date32() if only_dates else pa.timestamp("s"))
        elif pa.types.is_boolean(array.type):
            texts = Texts.of(["False", "True"]).values.take(array.cast(pa.int8()))
        else:
            texts = number_texts(array)
        return self._quoted(with_the_rest(texts, column, lambda _, value: self._field(value, only_dates)))

    def lines(self, columns: list[Any]) -> Any:
        """Return the bytes of the rows that these fields make."""
        if not columns:
            return np.frombuffer(b"\r\n", np.uint8)
        return buffers_of(joined(*columns[:-1], joined(columns[-1], "\r\n"), separator=self._separator))[0]

    def _field(self, value: Any, only_dates: bool) -> str:
        if isinstance(value, datetime):
            return str(value.date() if only_dates else value)
        if isinstance(value, int | float | Formula):
            return str(value)
        text = as_text(value).encode(errors="backslashreplace").decode()
        if self._raw or not _STARTS_FORMULA.match(text) or _is_harmless(text):
            return text
        self.guarded += 1
        return "'" + text

    def _quoted(self, texts: Any) -> Any:
        data = buffers_of(texts)[0].tobytes()
        if special := [letter for letter in f'"\r\n{self._separator}' if letter.encode() in data]:
            needs_quotes = pc.match_substring_regex(texts, f"[{''.join(special)}]")
            escaped = pc.replace_substring(texts, '"', '""') if '"' in special else texts
            texts = pc.if_else(needs_quotes, joined('"', escaped, '"'), texts)
        return pc.if_else(pc.equal(texts, ""), self._blank, texts) if self._blank else texts


def _is_harmless(text: str) -> bool:
    """Whether a text is a signed number, or a dash that stands for none. "-USD1" would refer to a cell."""
    spelling = spelling_of(text) if text[0] in "+-" else None
    return text in ("-", "+") or bool(spelling and not re.search("[A-Za-z]", spelling.unit))


def _has_only_dates(column: pd.Series) -> bool:
    if isinstance(column.dtype, np.dtype) and column.dtype.kind == "M":
        known = column.dropna().to_numpy()
        return bool((known == known.astype("M8[D]")).all())
    if column.dtype.kind not in "MO" or isinstance(column.dtype, pd.StringDtype):
        return False
    moments = (value for value in column_values(column) if isinstance(value, datetime))
    return all(moment.tzinfo is None and moment.time() == time() for moment in moments)
