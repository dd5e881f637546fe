"""Where a data library behaves differently in the sandbox, because its output is read by a model.

Printed tables show amounts in full, as `1.234568e+07` has lost the cents. DuckDB draws no progress bar.
pandas' `to_excel` is as safe as `write_table`, and its grouping says when it leaves rows out.
"""

import os
import sys
from collections.abc import Iterator
from contextlib import contextmanager
from typing import Any

from toolscript_guest import blank_keys
from toolscript_guest.import_hooks import after_import, around_import

# Outside this range a number keeps its exponent, which then shows it better.
_SMALLEST_IN_FULL, _LARGEST_IN_FULL = 1e-3, 1e16


def install() -> None:
    """Adjust each library when a program imports it. Call it once."""
    # With `n_jobs`, scikit-learn would start processes, and a thread that keeps the program from ending.
    os.environ["JOBLIB_MULTIPROCESSING"] = "0"
    after_import("pandas", _guard_to_excel)
    after_import("pandas", blank_keys.watch)
    after_import("pandas.io.formats.format", _print_pandas_in_full)
    after_import("numpy._core.arrayprint", _print_numpy_in_full)
    after_import("polars", lambda polars: polars.Config.set_fmt_float("full"))
    around_import("duckdb", _posing_as_a_script)


def _guard_to_excel(pandas: Any) -> None:
    from toolscript_guest.tables.to_excel import guard_excel_writers

    guard_excel_writers()


def _print_pandas_in_full(formats: Any) -> None:
    """The option `display.float_format` would also change the columns that have no exponent."""
    format_column = formats.FloatArrayFormatter.get_result_as_array

    def get_result_as_array(self: Any) -> Any:
        texts = format_column(self)
        if self.formatter is None and self.float_format is None and self.values.dtype.kind == "f":
            for index, value in enumerate(self.values.flat):
                if "e" in (text := str(texts.flat[index])) and (full := _in_full(value, self.digits)):
                    texts.flat[index] = " " * text.startswith(" ") + full
        return texts

    formats.FloatArrayFormatter.get_result_as_array = get_result_as_array


def _print_numpy_in_full(arrayprint: Any) -> None:
    """The option `suppress` stops at 1e8, and prints a small number as zero."""
    format_number = arrayprint.FloatingFormat.__call__

    def format_in_full(self: Any, value: Any) -> str:
        text: str = format_number(self, value)
        full = self.exp_format and _in_full(value, self.precision)
        return full.rjust(len(text)) if full and self.sign != "+" else text  # "+" is for an imaginary part.

    arrayprint.FloatingFormat.__call__ = format_in_full


def _in_full(value: Any, decimals: int | None) -> str | None:
    if value and not _SMALLEST_IN_FULL <= abs(float(value)) < _LARGEST_IN_FULL:
        return None
    return str(sys.modules["numpy"].format_float_positional(value, precision=decimals, trim="0"))


@contextmanager
def _posing_as_a_script() -> Iterator[None]:
    """DuckDB gives every connection a progress bar if `__main__` had no file when it was imported."""
    main = vars(sys.modules["__main__"])
    had_file = "__file__" in main
    main.setdefault("__file__", "program")
    try:
        yield
    finally:
        if not had_file:
            del main["__file__"]
