"""What validation builds beyond a copy of its input, paid for before it is built."""

import threading
from typing import Any

from toolscript_guest.wire.weight import NUMBER, SLOT, Budget

_ROW, _MODEL, _ERROR = 192, 320, 400


class _Validating(threading.local):
    budget: Budget | None = None
    """That of the sandbox's message which this thread is handing out, if there is one."""


validating = _Validating()


def pay_for_rows(table: Any) -> None:
    """Before a DataFrame becomes rows, in which a cell of one byte is an entry in a dict."""
    if (budget := validating.budget) is None:
        return
    if len(table) and not len(table.columns):
        raise ValueError("Input is a DataFrame that has no columns")
    budget.spend(len(table) * (_ROW + (NUMBER + 3 * SLOT) * len(table.columns)))
    _pay_for_texts(table, budget)


def with_fields_paid(fields: int, given: Any) -> Any:
    """A model takes room for all its fields, however few are given, and an error for each unknown key."""
    if type(given) is dict and len(given) != fields and (budget := validating.budget) is not None:
        if len(given) < fields:
            budget.spend(_MODEL * (not given) + NUMBER * (fields - len(given)))
        else:
            budget.spend(0, passing=_ERROR * len(given))
    return given


def _pay_for_texts(table: Any, budget: Budget) -> None:
    """A name or a category is sent once, but JSON and a call's key spell it out for each row."""
    from toolscript_guest.wire.values import make_encoder

    encode = make_encoder()
    for name in table.columns:
        budget.spend(len(table) * len(encode(name)))
    for place, dtype in enumerate(table.dtypes):
        if str(dtype) == "category":
            for label, count in table.iloc[:, place].value_counts(sort=False).items():
                budget.spend(count * len(encode(label)))
