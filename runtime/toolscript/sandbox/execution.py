"""What came of one program."""

from dataclasses import dataclass, field
from pathlib import Path
from typing import Any, Literal

from toolscript.dispatch.stats import Calls
from toolscript.tools.image import Image, image_block

ErrorKind = Literal["rejected", "exception", "timeout", "memory", "limit", "crashed", "paused"]


@dataclass(frozen=True, slots=True)
class ProgramError:
    """Why a program failed.

    Attributes:
        kind: "rejected" (nothing of it ran), "exception", "timeout", "memory", "limit" (any other limit),
            "crashed" (its process died) or "paused" (a call waits for approval).
        message: The exception, or the limit that was reached.
        traceback: The program's own lines, if there are any.
    """

    kind: ErrorKind
    message: str
    traceback: str = ""


@dataclass(frozen=True, slots=True)
class Execution:
    """One program's run.

    Attributes:
        code: The program.
        stdout: What it printed, up to 512 KB from each end. So is `stderr`.
        value: The text of its last expression, if it ended in one.
        error: Why it failed, or `None`.
        calls: Its tool calls.
        files: The files that it wrote or changed.
        images: The pictures that it gave to `show`, as PNG files.
        duration: In seconds.
        summary: All that the model learns of it, besides `images`.
        notes: What the table helpers decided or noticed.
        finished: Whether it called `finish` and didn't fail. Then `output` has the validated value.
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
