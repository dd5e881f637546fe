"""Looking into files for a job's checks. They are parsed in a sandbox, and what it answers is validated."""

from pathlib import Path
from typing import Any

from pydantic import TypeAdapter, ValidationError

from toolscript.errors import InputFileError
from toolscript.jobs.file import Reading
from toolscript.sandbox.sandbox import Sandbox


class Inspector:
    """Calls the functions of `toolscript_guest.job_checks` in a sandbox.

    Its methods raise `InputFileError` if one fails, as when a file is too large for the sandbox's limits.
    """

    def __init__(self, sandbox: Sandbox) -> None:
        self._sandbox = sandbox
        self._names: dict[Path, str] = {}
        self._readings: dict[tuple[Path, str], Reading | str] = {}

    async def watch_reads(self) -> None:
        await self._call(type(None), "watch_reads")

    async def watched_reads(self) -> list[tuple[str, dict[str, Any]]]:
        """The file's name and the options of each `read_table` since `watch_reads`."""
        return list(await self._call(list[tuple[str, dict[str, Any]]], "watched_reads"))

    async def blank_keys(self) -> list[str]:
        """The keys of the groupings so far that have left rows out."""
        return list(await self._evaluate(list[str], "blank_keys.seen()"))

    async def allow_only_blank_keys(self, names: list[str]) -> None:
        """Have later programs stop at a grouping that leaves out rows for any other key."""
        await self._evaluate(type(None), f"blank_keys.allow_only({names!r})")

    async def plain_reads(self, path: Path) -> list[dict[str, Any]]:
        """The options that read each table of a file."""
        return list(await self._call(list[dict[str, Any]], "plain_reads", self._name(path)))

    async def read(self, path: Path, options: dict[str, Any]) -> Reading | str:
        """What `read_table` gives, or why it can't."""
        key = path, repr(options)
        if key not in self._readings:
            self._readings[key] = await self._call(Reading | str, "read", self._name(path), options)
        return self._readings[key]

    async def cells_in(self, text: str, path: Path, options: dict[str, Any]) -> dict[str, bool]:
        """The table's texts that `text` holds, and whether each is one of its column's few categories."""
        return dict(await self._call(dict[str, bool], "cells_in", text, self._name(path), options))

    async def single_months(self, path: Path, options: dict[str, Any]) -> list[tuple[int, int]]:
        """The year and month of each column of dates that keeps to one month."""
        return list(await self._call(list[tuple[int, int]], "single_months", self._name(path), options))

    async def first_difference(self, expected: Path, actual: Path) -> str | None:
        """The first cell or line whose values differ."""
        place: str | None = await self._call(
            str | None, "first_difference", *map(self._name, (expected, actual))
        )
        return place

    def _name(self, path: Path) -> str:
        if path not in self._names:
            self._names[path] = name = f"{len(self._names)}/{path.name}"
            put_files(self._sandbox, {name: path})
        return self._names[path]

    async def _call(self, returns: Any, function: str, *arguments: Any) -> Any:
        return await self._evaluate(returns, f"job_checks.{function}(*{arguments!r})")

    async def _evaluate(self, returns: Any, call: str) -> Any:
        run = await self._sandbox.arun(f"from toolscript_guest import blank_keys, job_checks\nfinish({call})")
        if run.error is not None:
            raise InputFileError(f"A file could not be checked: {run.error.message[:300]}")
        try:
            return TypeAdapter(returns).validate_python(run.output)
        except ValidationError:
            raise InputFileError("A file could not be checked: the sandbox's answer is malformed.") from None


def put_files(sandbox: Sandbox, files: dict[str, Path]) -> None:
    """Have the sandbox's next program find these files under these names."""
    sandbox.restore_files([], {}, [], files)
