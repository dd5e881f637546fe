"""Which columns of a text file can be converted while it is parsed."""

import re
from collections.abc import Mapping

from toolscript_guest.tables.read.cells import Row
from toolscript_guest.tables.read.columns import CODE_NAME
from toolscript_guest.tables.read.header import Header
from toolscript_guest.tables.read.overrides import Overrides

_INTEGER = re.compile(r"-?(0|[1-9]\d{0,13})")
_DECIMAL = re.compile(r"-?(0|[1-9]\d{0,13})(\.\d+)?([eE]-\d+)?")
_DATE = re.compile(r"\d{4}-\d\d-\d\d([ T]\d\d:\d\d(:\d\d(\.\d{1,6})?)?)?")
_CODE = re.compile(r"\d+(\.\d{1,6})?")
_AMOUNT_NAME = re.compile(r"(?i)(?<![a-z])(amount|balance|cost|price|revenue|salary|total)s?$")
_TWO_WAYS = re.compile(r"-?([1-9]\d{0,2}\.\d{3}|\d+)")


def plans_for(
    header: Header, sample: list[Row], last: list[list[str]], overrides: Overrides
) -> dict[int, str]:
    """By column, what its first and last values promise.

    That is numpy's kind (b, f, i or M), "D" for dates with no time, or "c" for decimals that may be codes, as
    250.01 is beside 008.45. Only their text can show that. In an amount, a leading zero means nothing.
    """
    plans = {}
    as_text = isinstance(overrides.types, Mapping) and not overrides.types.keys() <= {*header.names.values()}
    for at, name in header.names.items():
        texts = [row.cells[at] for row in sample if at in row.cells]
        if as_text or not texts or overrides.type_of(name):
            continue
        is_amount = _AMOUNT_NAME.search(name) or not all(map(_CODE.fullmatch, texts))
        is_decimal = not all(map(_TWO_WAYS.fullmatch, texts))  # The last row can't tell: it may be a total.
        texts += [row[at] for row in last if at < len(row) and row[at]]
        may_be_decimal = overrides.decimal != "," and not CODE_NAME.search(name)
        if all(map(_INTEGER.fullmatch, texts)):
            plans[at] = "i"
        elif all(map(_DATE.fullmatch, texts)):
            plans[at] = "M" if any(":" in text for text in texts) else "D"
        elif all(text.lower() in ("true", "false") for text in texts):
            if len(texts) == len(sample) + len(last):  # The parser has no booleans with blanks.
                plans[at] = "b"
        elif may_be_decimal and is_decimal and all(map(_DECIMAL.fullmatch, texts)):
            plans[at] = "f" if is_amount else "c"
    return plans
