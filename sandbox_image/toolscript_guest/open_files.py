"""Files that a program never closes. Python completes them as it exits, and a worker doesn't exit.

A plain file is flushed, and stays open for the next program. An archive or a workbook is unreadable until it
is closed, so a program that succeeds has it closed, with a note.
"""

import builtins
import functools
import gc
import io
import os
import weakref
from collections.abc import Callable
from contextlib import suppress
from typing import Any, NamedTuple, NoReturn

from toolscript_guest.import_hooks import after_import
from toolscript_guest.notes import note


class _WriterType(NamedTuple):
    module: str
    name: str
    is_writing: Callable[[Any], object]
    silent_method: str | None = None
    """A method that would lose data without an error, if it were called after `close`."""


def _is_writable(stream: Any) -> bool:
    return not stream.closed and stream.writable()


_WRITER_TYPES = [
    _WriterType("gzip", "GzipFile", _is_writable),
    _WriterType("bz2", "BZ2File", _is_writable),
    _WriterType("lzma", "LZMAFile", _is_writable),
    _WriterType("compression.zstd", "ZstdFile", _is_writable),
    _WriterType("zipfile", "ZipFile", lambda archive: archive.fp and archive.mode != "r"),
    _WriterType("tarfile", "TarFile", lambda archive: not archive.closed and archive.mode != "r"),
    _WriterType("pyarrow.parquet", "ParquetWriter", lambda writer: writer.is_open),
    _WriterType("pyarrow.ipc", "RecordBatchFileWriter", lambda writer: True),
    _WriterType("pandas", "ExcelWriter", lambda writer: not writer._handles.handle.closed, "_write_cells"),
    _WriterType("matplotlib.backends.backend_pdf", "PdfPages", lambda pages: pages._file, "savefig"),
]


class OpenFiles:
    """Takes the place of `open`, and keeps track of what programs open for writing."""

    def __init__(self) -> None:
        self._open = io.open
        self._files: set[weakref.ref[Any]] = set()
        self._writers: weakref.WeakKeyDictionary[Any, tuple[_WriterType, str]] = weakref.WeakKeyDictionary()
        functools.update_wrapper(self, io.open)
        builtins.open = io.open = self
        for kind in _WRITER_TYPES:
            after_import(kind.module, functools.partial(self._track, kind))

    def __call__(self, *positional: Any, **keywords: Any) -> Any:
        file = self._open(*positional, **keywords)
        if file.writable():
            self._files.add(weakref.ref(file, self._files.discard))
        return file

    def close_writers(self) -> None:
        """Close the archives and workbooks, the newest first. Raises what their `close` raises."""
        for writer, (kind, name) in reversed(list(self._writers.items())):
            if self._writers.pop(writer, None) is None or not kind.is_writing(writer):
                continue
            _close_streams_into(writer)
            writer.close()
            if kind.silent_method:
                vars(writer).update({kind.silent_method: _refuse_closed, "close": lambda: None})
            note(f"{name} was left open, and was closed when the program ended. It can't be written to now.")

    def flush(self) -> None:
        """Flush the plain files. Raises `OSError` if the disk is full."""
        for reference in self._files.copy():
            if (file := reference()) is not None:
                with suppress(ValueError):  # it is closed
                    file.flush()

    def _track(self, kind: _WriterType, module: Any) -> None:
        cls = getattr(module, kind.name)
        initialize, close = cls.__init__, cls.close

        @functools.wraps(initialize)
        def tracking(writer: Any, *positional: Any, **keywords: Any) -> None:
            initialize(writer, *positional, **keywords)
            given = [*positional, *keywords.values()]
            if not any(isinstance(each, io.BytesIO) for each in given):
                self._writers[writer] = kind, _file_name(given[:1] + given[2:])

        @functools.wraps(close)
        def forgetting(writer: Any) -> Any:
            self._writers.pop(writer, None)
            return close(writer)

        cls.__init__, cls.close = tracking, forgetting


def _file_name(arguments: list[Any]) -> str:
    """The name in a writer's arguments, which hold a path or an open file."""
    for each in arguments:
        path = each if isinstance(each, str | os.PathLike) else getattr(each, "name", None)
        if isinstance(path, str | os.PathLike):
            return str(os.path.basename(path))
    return "An archive"


def _close_streams_into(target: Any) -> None:
    """A text wrapper or a member of a zip file holds data that has to reach `target` before it closes."""
    holders = gc.get_referrers(target)
    attributes = [each for each in holders if type(each) is dict and "__builtins__" not in each]
    holders += gc.get_referrers(*attributes)
    for stream in holders:
        if isinstance(stream, io.IOBase) and stream is not target:
            with suppress(ValueError):  # it is closed or detached
                if _is_writable(stream):
                    _close_streams_into(stream)
                    stream.close()


def _refuse_closed(*positional: Any, **keywords: Any) -> NoReturn:
    raise ValueError("This file was closed when the program that opened it ended. Write it in one program.")
