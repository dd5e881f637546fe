"""The one exception of the table helpers."""


class TableError(ValueError):
    """A file can't be read or written as a table. The message names the file, the cause and the fix."""

    __module__ = "builtins"  # so that a traceback shows no private path


def damaged(detail: object) -> TableError:
    """Return the error for a file that can't be parsed."""
    return TableError(f"the file is damaged or truncated ({str(detail)[:120]}). Get a fresh copy.")
