"""What a program can ask of the host besides its tools: `search_tools`, `finish`, `show`, and live output."""

import struct
from collections.abc import Callable
from time import monotonic
from typing import Any

from toolscript.dispatch.retries import describe
from toolscript.errors import ToolError
from toolscript.events import Listener, Printed
from toolscript.tools.catalog import Catalog
from toolscript.tools.content import encodable
from toolscript.tools.image import LARGEST_BYTES, LONGEST_SIDE
from toolscript_guest.wire import frames

_MOST_IMAGES = 8
_PNG_START = b"\x89PNG\r\n\x1a\n\0\0\0\rIHDR"
_LINES_IN_FULL = 2000


class Services:
    """Serves one program. `finish` validates the task's output, and raises `ToolError` if it doesn't fit."""

    def __init__(self, catalog: Catalog, finish: Callable[[Any], Any] | None, emit: Listener) -> None:
        self.images: list[bytes] = []
        self.finished = False
        self.output: Any = None
        self.search = catalog.search
        self._validate_output = finish
        self._emit = emit
        self._lines = 0
        self._line_at = 0.0

    def listen(self, message: list[Any]) -> None:
        match message:
            case [frames.PRINTED, str(text)] if (
                self._lines < _LINES_IN_FULL or monotonic() > self._line_at + 0.1
            ):
                self._lines += 1
                self._line_at = monotonic()
                self._emit(Printed(encodable(text[:2000])))

    def finish(self, value: Any) -> None:
        try:
            self.output = self._validate_output(value) if self._validate_output else value
        except ToolError:
            raise
        except Exception as error:  # from a validator of the user's own
            raise ToolError(f"finish: {describe(error)}") from error
        self.finished = True

    def show(self, image: bytes) -> None:
        if len(self.images) >= _MOST_IMAGES:
            raise ToolError(f"show: one program can show {_MOST_IMAGES} pictures. Save the others as files.")
        sides = struct.unpack_from(">II", image, 16) if image.startswith(_PNG_START) and image[24:] else (0,)
        if not all(0 < side <= LONGEST_SIDE for side in sides) or len(image) > LARGEST_BYTES:
            raise ToolError(
                f"show: the picture must be a PNG of at most {LONGEST_SIDE} pixels a side and 3.7 MB."
            )
        self.images.append(image)
