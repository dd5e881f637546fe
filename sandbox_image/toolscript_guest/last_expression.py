"""The text of a program's last expression. Unlike what it prints, this need not be what a script would give."""

import sys
from contextlib import ExitStack

_LENGTH = 100_000
_COLUMNS = 60


def text_of(value: object) -> str:
    """Its `repr`. Tables keep their columns, which their libraries would drop to fit a terminal."""
    try:
        with ExitStack() as wide:
            if isinstance(value, tuple) or hasattr(type(value), "columns"):
                _widen(wide)
            return repr(value)[:_LENGTH]
    except Exception as error:  # as a script, the program would have succeeded
        return f"<{type(value).__name__}, whose repr raised {type(error).__name__}>"


def _widen(stack: ExitStack) -> None:
    if pandas := sys.modules.get("pandas"):
        stack.enter_context(pandas.option_context("display.max_columns", _COLUMNS, "display.width", 10_000))
    if polars := sys.modules.get("polars"):
        stack.enter_context(polars.Config(tbl_cols=_COLUMNS, tbl_width_chars=10_000))
