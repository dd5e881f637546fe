"""Bounds on the cells that OFFSET and INDIRECT may read, as far as a call's text shows them."""

import re

from toolscript_guest.tables.excel.addresses import MAX_COLUMNS, MAX_ROWS, Area, column_number
from toolscript_guest.tables.excel.syntax import Call, Expression, lone_token, sign_of, text_of

WHOLE_SHEET = Area(1, 1, MAX_ROWS, MAX_COLUMNS)

_UNKNOWN = "\0"
_CORNER = rf"\$?([A-Z]{{1,3}})\$?[\d{_UNKNOWN}]"
_COLUMNS = re.compile(
    rf"(?:.*!)?(?:{_CORNER}+(?::{_CORNER}+)?|\$?([A-Z]{{1,3}}):\$?([A-Z]{{1,3}}))", re.IGNORECASE
)


def offset_bounds(call: Call, base: Area) -> Area:
    """Return an area that holds the base of a call of OFFSET, its result, and the cells between them."""
    down, across, height, width = (*map(text_of, call.arguments[1:]), "", "", "", "")[:4]
    top, bottom = _span(base.rows, down, height, MAX_ROWS)
    left, right = _span(base.columns, across, width, MAX_COLUMNS)
    return Area(top, left, bottom, right)


def _span(base: range, offset: str, size: str, most: int) -> tuple[int, int]:
    if not (re.fullmatch(r"(-?\d+)?", offset) and re.fullmatch(r"\d*", size)):
        return 1, most
    start = base.start + int(offset or 0)
    return max(min(base.start, start), 1), min(max(base[-1], start + int(size or len(base)) - 1), most)


def indirect_bounds(call: Call) -> Area:
    """Return the columns that a call of INDIRECT may read on any sheet, as in "'" & name & "'!B2:B" & last."""
    if len(call.arguments) != 1 or not (match := _COLUMNS.fullmatch(_spelt(call.arguments[0]))):
        return WHOLE_SHEET
    columns = [column_number(letters) for letters in match.groups() if letters]
    return Area(1, min(columns), MAX_ROWS, max(columns)) if max(columns) <= MAX_COLUMNS else WHOLE_SHEET


def _spelt(address: Expression) -> str:
    """Return the text that some pieces join into, with a stand-in for each that is worked out."""
    tokens = (lone_token([node]) for node in address if sign_of(node) != "&")
    return "".join(token[0][1:-1] if token and token["text"] else _UNKNOWN for token in tokens)
