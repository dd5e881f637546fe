"""Short, bounded ways to name places in a table. They never hold a cell's value."""

import json
from collections.abc import Callable, Iterable, Sequence
from typing import Any

from toolscript_guest.tables.excel.addresses import Position, cell_name


def quoted(name: object, longest: int = 48) -> str:
    """Return a name from a file, on one line and plainly a quotation."""
    text = str(name)
    text = text if len(text) <= longest else text[: longest - 1] + "…"
    literal = json.dumps(text, ensure_ascii=False)
    return "".join(c if c.isprintable() and c not in "<>" else f"\\u{ord(c):04x}" for c in literal)


def some(items: Sequence[Any], show: Callable[[Any], str] = quoted, most: int = 6) -> str:
    """List the first few items, and count the rest."""
    more = f" and {len(items) - most:,} more" if len(items) > most else ""
    return ", ".join(show(item) for item in items[:most]) + more


def rows_named(numbers: Iterable[int]) -> str:
    """Name rows, as in "row 4", "rows 1-3" or "rows 2, 9"."""
    rows = sorted(numbers)
    if len(rows) == 1:
        return f"row {rows[0]}"
    if rows[-1] - rows[0] == len(rows) - 1:
        return f"rows {rows[0]}-{rows[-1]}"
    return f"rows {some(rows, str)}"


def cells_named(cells: Sequence[Position], most: int = 6) -> str:
    """Name cells, as in "B2, C7"."""
    return some(cells, lambda cell: cell_name(*cell), most)
