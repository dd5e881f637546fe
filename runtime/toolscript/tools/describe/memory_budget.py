"""Charging what validation builds to the memory budget of the sandbox's message.

A small message can become large values, as when a DataFrame is turned into rows or a dict into a model.
"""

import threading
from collections.abc import Iterator
from typing import Any

from toolscript.errors import ToolError
from toolscript_guest.wire.budget import LIST, NUMBER, SLOT, Budget
from toolscript_guest.wire.extensions import WireValueError

_ROW, _CELL, _MODEL, _ERROR = 192, NUMBER + 3 * SLOT, 320, 400


class TooLarge(ToolError):
    """The budget is used up. It is no `ValueError`, which would make a union try its next branch."""


class _Validating(threading.local):
    budget: Budget | None = None
    """That of the message which this thread is handing out, if there is one."""


validating = _Validating()


def charge_for_rows(table: Any) -> None:
    """Charge for turning a DataFrame into rows, where a cell of one byte becomes an entry in a dict."""
    if validating.budget is None:
        return
    if len(table) and not len(table.columns):  # Its rows cost nothing to send.
        raise ValueError("Input is a DataFrame that has no columns")
    for cost in _costs_of_rows(table):
        _spend(cost)


def charge_for_model(fields: int, model: Any) -> Any:
    """Charge for a model, which takes room for all its fields, however few were given."""
    _spend(_MODEL + NUMBER * fields)
    return model


def charge_for_errors(fields: int, given: Any) -> Any:
    """Charge for the error that pydantic is about to make for each unknown key."""
    if type(given) is dict and len(given) > fields:
        _spend(0, passing=_ERROR * len(given))
    return given


def _spend(kept: int, passing: int = 0) -> None:
    if (budget := validating.budget) is not None:
        try:
            budget.spend(kept, passing)
        except WireValueError as error:
            raise TooLarge(str(error)) from None


def _costs_of_rows(table: Any) -> Iterator[int]:
    """A name or a category is sent once, but JSON spells it out for each row."""
    from toolscript_guest.wire.values import make_encoder

    encode = make_encoder()
    yield len(table) * _ROW
    for index, (name, dtype) in enumerate(zip(table.columns, table.dtypes, strict=True)):
        yield len(table) * (_CELL + len(encode(name)))
        if not hasattr(table, "iloc"):
            yield from _costs_of_nested(table.to_series(index))
        elif str(dtype) == "category":
            counts = table.iloc[:, index].value_counts(sort=False)
            yield from (count * len(encode(label)) for label, count in counts.items())


def _costs_of_nested(column: Any) -> Iterator[int]:
    """The costs of a polars column whose cells are structs or lists."""
    if hasattr(column.dtype, "fields"):
        yield from _costs_of_rows(column.struct.unnest())
    elif hasattr(column.dtype, "inner"):
        items = column.explode()
        yield len(column) * LIST + len(items) * _CELL
        yield from _costs_of_nested(items)
