"""The one exception of the table helpers."""


class TableError(ValueError):
    """A file can't be read or written as a table. The message names the file, the cause and the fix."""

    __module__ = "builtins"  # so that a traceback shows no private path
