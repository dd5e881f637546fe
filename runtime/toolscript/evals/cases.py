"""Cases, and the TOML file that holds them."""

import tomllib
from collections import Counter
from collections.abc import Sequence
from dataclasses import dataclass
from fnmatch import fnmatchcase
from os import PathLike
from pathlib import Path
from typing import Annotated, Any

from pydantic import BaseModel, ConfigDict, Field, StrictInt, ValidationError, field_validator

from toolscript.errors import UsageError
from toolscript.tools.tools_file import load_tools

SHIPPED = Path(__file__).with_name("shipped") / "cases.toml"
"""The cases that come with toolscript."""


class _StrictModel(BaseModel):
    model_config = ConfigDict(frozen=True, extra="forbid", defer_build=True)


class ExpectedCall(_StrictModel):
    """A call that a case expects.

    Attributes:
        tool: The tool's name.
        arguments: Arguments that the call must have. It may have others too.
        times: How many such calls there must be. By default, at least one.
    """

    tool: str
    arguments: dict[str, Any] = {}
    times: Annotated[StrictInt, Field(ge=0)] | None = None


class Case(_StrictModel):
    """A task whose right answer and right calls are known.

    Attributes:
        name: A name that no other case of the suite has.
        task: What the model is asked.
        answer: Text, a number, or a list of those in any order.
        tolerance: How far a number may be off.
        calls: The calls that the task needs, or must not make.
        files: Input files.
        allow: Globs of the writes that may run.
    """

    name: str = Field(min_length=1)
    task: str = Field(min_length=1)
    answer: str | int | float | list[str | int | float]
    tolerance: float = Field(default=0, ge=0)
    calls: list[ExpectedCall] = []
    files: list[Path] = []
    allow: list[str] = []

    @field_validator("answer", mode="before")
    @classmethod
    def _is_checkable(cls, answer: object) -> object:
        items = answer if isinstance(answer, list) else [answer]
        if not items or any(type(item) not in (str, int, float) or item == "" for item in items):
            raise ValueError("it must be text, a number, or a list of those")
        return answer


class _File(_StrictModel):
    tools: Path | None = None
    case: list[Case] = Field(min_length=1)


@dataclass(frozen=True, slots=True)
class Suite:
    """Cases, and the tools that are offered in each."""

    cases: list[Case]
    tools: list[Any]

    def only(self, globs: Sequence[str]) -> "Suite":
        """Return the cases whose names match a glob."""
        for glob in globs:
            if not any(fnmatchcase(case.name, glob) for case in self.cases):
                names = ", ".join(case.name for case in self.cases[:40])
                raise UsageError(f"No case's name matches {glob!r}. The cases are: {names}.")
        return Suite(
            [case for case in self.cases if any(fnmatchcase(case.name, g) for g in globs)], self.tools
        )


def load_suite(path: str | PathLike[str] = SHIPPED) -> Suite:
    """Read a case file, and import the tools file that it names. Raises `UsageError`.

    Paths in the file are relative to its own folder.
    """
    path = Path(path)
    file = _parse(path)
    cases = [case.model_copy(update={"files": [path.parent / f for f in case.files]}) for case in file.case]
    for name, count in Counter(case.name for case in cases).items():
        if count > 1:
            raise UsageError(f"{path}: {count} cases are named {name!r}. Give each a name of its own.")
    for case in cases:
        if missing := [str(input_) for input_ in case.files if not input_.is_file()]:
            raise UsageError(f"{path}: case {case.name!r} needs {missing[0]}, which is not a file.")
    return Suite(cases, load_tools(path.parent / file.tools) if file.tools else [])


def _parse(path: Path) -> _File:
    try:
        return _File.model_validate(tomllib.loads(path.read_text(encoding="utf-8-sig")))
    except (OSError, UnicodeDecodeError, tomllib.TOMLDecodeError) as error:
        raise UsageError(f"{path} can't be read as a TOML file of [[case]] tables: {error}") from error
    except ValidationError as error:
        faults = "; ".join(f"{_place(fault['loc'])}: {fault['msg']}" for fault in error.errors()[:5])
        raise UsageError(f"{path} is not a valid case file. {faults}.") from error


def _place(location: tuple[int | str, ...]) -> str:
    return " ".join(f"{part + 1}," if isinstance(part, int) else part for part in location).rstrip(",")
