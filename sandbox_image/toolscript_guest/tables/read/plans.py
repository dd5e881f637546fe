"""Which columns of a text file can be converted while it is parsed."""

import math
import re
from collections.abc import Mapping
from typing import Any

import numpy as np

from toolscript_guest.tables.read.cells import Row
from toolscript_guest.tables.read.columns import CODE_NAME
from toolscript_guest.tables.read.header import HEAD_ROWS, Header
from toolscript_guest.tables.read.overrides import Overrides
from toolscript_guest.tables.read.parsing import ISO
from toolscript_guest.tables.read.text import HAS_ARROW

_INTEGER = re.compile(r"-?(0|[1-9]\d{0,13})")
_DECIMAL = re.compile(r"-?(0|[1-9]\d{0,13})(\.\d+)?([eE]-\d+)?")
_TWO_WAYS = re.compile(r"-?([1-9]\d{0,2}\.\d{3}|\d+)")


def plans_for(
    header: Header, sample: list[Row], last: list[list[str]], overrides: Overrides
) -> dict[int, str]:
    """By column, the numpy kind that its first and last values promise."""
    plans = {}
    as_text = isinstance(overrides.types, Mapping) and not overrides.types.keys() <= {*header.names.values()}
    for at, name in header.names.items():
        texts = [row.cells[at] for row in sample if at in row.cells]
        if as_text or not texts or overrides.type_of(name):
            continue
        texts += [row[at] for row in last if at < len(row) and row[at]]
        may_be_decimal = overrides.decimal != "," and not CODE_NAME.search(name)
        if all(map(_INTEGER.fullmatch, texts)):
            plans[at] = "i"
        elif HAS_ARROW and all(map(ISO.fullmatch, texts)):
            plans[at] = "M"
        elif all(text.lower() in ("true", "false") for text in texts):
            if len(texts) == len(sample) + len(last):  # The parser has no booleans with blanks.
                plans[at] = "b"
        elif (
            may_be_decimal
            and all(map(_DECIMAL.fullmatch, texts))
            and not all(map(_TWO_WAYS.fullmatch, texts))
        ):
            plans[at] = "f"
    return plans


def may_be_codes(values: Any) -> bool:
    """Whether these floats may have lost something that only their text shows.

    A very large one may be a long id. And where the first all have as many digits, a smaller one may have
    been padded to that width, as 008.45 is among diagnoses such as 250.01.
    """
    least, most = np.fmin.reduce(values), np.fmax.reduce(values)
    if max(most, -least) >= 1e11:
        return True
    widths = {len(str(int(value))) for value in values[: HEAD_ROWS // 2].tolist() if not math.isnan(value)}
    return len(widths) == 1 and least >= 0 and len(str(int(least))) < widths.pop()
