"""Workbooks on their way out of the sandbox. Whichever library wrote them, their saved values are right or absent."""

import hashlib
import os
import re
import signal
import tempfile
import time
from collections.abc import Iterator, Mapping
from contextlib import contextmanager, suppress
from pathlib import Path
from types import FrameType
from zipfile import ZipFile

from toolscript_guest.lost_parts import Inventory
from toolscript_guest.notes import SeriousNote, note

_SUFFIXES = (".xlsx", ".xlsm")
_FORMULA = re.compile(rb"f(?<=[<:]f)[\s/>]")


class OutgoingWorkbooks:
    """Gives values to the formulas of the workbooks that programs write in a folder."""

    def __init__(self, folder: str) -> None:
        self._folder = Path(folder)
        # It is a file so that it outlives a worker that crashes.
        self._log = Path(tempfile.gettempdir(), ".workbooks")
        self._finished: set[str] = set()
        """The digests of the inputs, and of the workbooks that went out. These go out untouched."""
        self._inputs: dict[str, Inventory] = {}
        self._checked: dict[str, list[int]] = {}
        with suppress(OSError):
            self._finished.update(self._log.read_text(errors="replace").split())

    def add_input(self, name: str) -> None:
        """Take note of a file that the host has sent."""
        if name.lower().endswith(_SUFFIXES):
            self._remember(name)
            self._inputs[name] = Inventory.of(self._folder / name)

    def finish(self, listing: Mapping[str, list[int]], seconds: float) -> bool:
        """Calculate the new workbooks in a listing of the folder, and return whether there were any.

        Placeholder values are taken out of all of them first. So if an engine crashes, the next worker finds
        files that hold nothing wrong, and with no `seconds` it only names the cells.
        """
        changed = [
            name
            for name, mark in listing.items()
            if name.lower().endswith(_SUFFIXES) and self._checked.get(name) != mark
        ]
        self._checked = dict(listing) if changed else self._checked
        new = list(filter(self._is_new, changed))
        for name in new:
            self._note_lost_parts(name)
        names = [name for name in new if _has_formulas(self._folder / name)]
        if not names:
            return False
        from toolscript_guest.tables.write import calculating

        deadline = time.monotonic() + min(seconds, calculating.MOST_SECONDS)
        waiting = [name for name in names if not calculating.was_calculated(self._folder / name)]
        for name in list(waiting):
            try:
                calculating.remove_placeholders(self._folder / name)
            except Exception as error:
                waiting.remove(name)
                note(
                    SeriousNote(
                        f"The formulas of {name} could not be checked, so their saved values may be wrong: {error}"
                    )
                )
        with suppress(KeyboardInterrupt), _interruptible():
            for name in list(waiting):
                with suppress(Exception):
                    calculating.save_formula_values(self._folder / name, deadline - time.monotonic())
                    waiting.remove(name)
        for name in waiting:
            note(
                f"Calculating {name} failed or was stopped. Its new formulas have no saved value until it is opened."
            )
        for name in names:
            self._remember(name)
        return True

    def _note_lost_parts(self, name: str) -> None:
        if not any(each.parts for each in self._inputs.values()):
            return
        now = Inventory.of(self._folder / name)
        sources = [source for source, each in self._inputs.items() if each.is_source_of(now)]
        losses = {
            each: self._inputs[each].lost_in(now) for each in ([name] if name in self._inputs else sources)
        }
        # Inputs made from one template look alike, so it must fall short of them all.
        if not (losses and all(losses.values())):
            return
        from toolscript_guest.tables.write.calculating import was_calculated

        if not was_calculated(self._folder / name):  # What `edit_workbook` removes was asked for.
            source, lost = next(iter(losses.items()))
            note(
                SeriousNote(
                    f"{name} has lost {', '.join(lost)} that the user's {source} had: the library that saved it "
                    "drops them. Make the changes with edit_workbook, on the original, or else tell the user."
                )
            )

    def _digest(self, name: str) -> str:
        with open(self._folder / name, "rb") as file:
            return hashlib.file_digest(file, "sha256").hexdigest()

    def _is_new(self, name: str) -> bool:
        with suppress(OSError):
            return self._digest(name) not in self._finished
        return False

    def _remember(self, name: str) -> None:
        with suppress(OSError):
            self._finished.add(digest := self._digest(name))
            with self._log.open("a") as log:
                log.write(digest + os.linesep)


def _has_formulas(path: Path) -> bool:
    """A file that isn't a sound zip has none that a spreadsheet would show."""
    with suppress(Exception), ZipFile(path) as archive:
        for name in archive.namelist():
            if "worksheets/" in name:
                with archive.open(name) as part:
                    end = b""
                    while chunk := part.read(1 << 20):
                        if _FORMULA.search(end + chunk):
                            return True
                        end = chunk[-2:]
    return False


@contextmanager
def _interruptible() -> Iterator[None]:
    """Let the host's first interrupt end the block, as it would end a program."""

    def interrupt(number: int, frame: FrameType | None) -> None:
        signal.signal(signal.SIGINT, before)
        raise KeyboardInterrupt

    before = signal.getsignal(signal.SIGINT)
    try:
        signal.signal(signal.SIGINT, interrupt)
        yield
    finally:
        signal.signal(signal.SIGINT, before)
