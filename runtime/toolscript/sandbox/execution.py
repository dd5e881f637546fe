"""What came of one program."""

from dataclasses import dataclass, field
from pathlib import Path
from typing import Any, Literal

from toolscript.dispatch.stats import Calls
from toolscript.tools.image import Image, image_block

ErrorKind = Literal["rejected", "exception", "timeout", "memory", "limit", "crashed"]


@dataclass(frozen=True, slots=True)
class ProgramError:
    """Why a program failed. With the kind "rejected", nothing of it ran."""

    kind: ErrorKind
    message: str
    traceback: str = ""


@dataclass(frozen=True, slots=True)
class Execution:
    """One program's run. `summary` is all that the model sees of it, with `images` (PNG files).

    `stdout` and `stderr` hold up to 512 KB from each end. `value` is the text of a last expression, and
    `notes` are the table helpers'. If the program called `finish` and did not fail, `finished` is true and
    `output` has the validated value.
    """

    code: str = field(repr=False)
    stdout: str = field(repr=False)
    stderr: str = field(repr=False)
    value: str | None
    error: ProgramError | None
    calls: Calls
    files: list[Path]
    images: list[bytes] = field(repr=False)
    duration: float
    summary: str
    notes: list[str] = field(default_factory=list)
    finished: bool = False
    output: Any = field(default=None, repr=False)

    def tool_result(self, tool_use_id: str) -> dict[str, Any]:
        """The Messages API's block that answers the call of `run_python`: the summary and the pictures."""
        pictures = [image_block(Image(png)) for png in self.images]
        return {
            "type": "tool_result",
            "tool_use_id": tool_use_id,
            "content": [{"type": "text", "text": self.summary}, *pictures],
            # The API takes no picture in a result that is marked as an error.
            "is_error": self.error is not None and not pictures,
        }
