"""The program's working folder, as the host fills and reads it."""

import os
import tempfile
import time
from contextlib import suppress

from toolscript_guest.outgoing import OutgoingWorkbooks

MOST_FILES = 10_000
CHUNK = 4 * 1024 * 1024

# A table helper that is killed leaves its draft behind.
_NOT_OUTPUT = ("__pycache__", ".draft-")
_CLOCK_TICK_NS = 10_000_000


class Workspace:
    def __init__(self) -> None:
        self.folder = os.getcwd()
        self._received: set[str] = set()
        self._workbooks = OutgoingWorkbooks(self.folder)
        self._listed: dict[str, list[int]] = {}

    def enter(self) -> None:
        """Make it the current folder, whatever a program did to it or to the temporary one."""
        for folder in (tempfile.gettempdir(), self.folder):
            if not os.access(folder, os.R_OK | os.W_OK | os.X_OK):
                with suppress(OSError):
                    os.makedirs(folder, exist_ok=True)
                    os.chmod(folder, 0o700)
        os.chdir(self.folder)

    def write(self, name: str, offset: int, data: bytes) -> None:
        path = os.path.join(self.folder, name)
        os.makedirs(os.path.dirname(path), exist_ok=True)
        with open(path, "ab" if offset else "wb") as file:
            file.write(data)
        self._received.add(name)

    def read(self, name: str, offset: int) -> bytes:
        descriptor = os.open(os.path.join(self.folder, name), os.O_RDONLY | os.O_NOFOLLOW | os.O_NONBLOCK)
        try:
            return os.pread(descriptor, CHUNK, offset)
        finally:
            os.close(descriptor)

    def outputs(self, seconds: float) -> dict[str, list[int]]:
        """Return the listing after a program, once its workbooks have had up to `seconds` to be calculated."""
        files = self.listing()
        return self.listing() if self._workbooks.finish(files, seconds) else files

    def listing(self) -> dict[str, list[int]]:
        """The size and time of change of each regular file. It stops one past the limit."""
        while self._received:  # The host lists the files when it has sent them all.
            self._workbooks.add_input(self._received.pop())
        files: dict[str, list[int]] = {}
        folders = [""]
        while folders and len(files) <= MOST_FILES:
            folder = folders.pop()
            with suppress(OSError), os.scandir(os.path.join(self.folder, folder)) as entries:
                for entry in entries:
                    if entry.name.startswith(_NOT_OUTPUT):
                        continue
                    if entry.is_dir(follow_symlinks=False):
                        folders.append(f"{folder}{entry.name}/")
                    elif entry.is_file(follow_symlinks=False) and len(files) <= MOST_FILES:
                        status = entry.stat(follow_symlinks=False)
                        files[folder + entry.name] = [status.st_size, status.st_ctime_ns]
        if files != self._listed:
            # File times are coarse: a rewrite within the same tick would look like no change.
            age = time.time_ns() - max((changed for _, changed in files.values()), default=0)
            time.sleep(min(max(_CLOCK_TICK_NS - age, 0), _CLOCK_TICK_NS) / 1e9)
        self._listed = files
        return files
