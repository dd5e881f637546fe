"""The one place where a model's path becomes a real one. Every file tool goes through it."""

import os
import shutil
import threading
import uuid
from collections.abc import Iterator
from contextlib import contextmanager
from pathlib import Path, PurePosixPath

from toolscript import ToolError, UsageError

MAX_BYTES = 20_000_000

# Different tools run at once, and each change first looks at what is there.
_changing = threading.RLock()


class Folder:
    """Text files under `root`. `mount` is an absolute path by which the model may know the root."""

    def __init__(self, root: str | os.PathLike[str], mount: str | None = None) -> None:
        self.root = Path(root).expanduser().resolve()
        if not self.root.is_dir():
            raise UsageError(f"{root} is not a folder. Create it, or name one that exists.")
        self._mount = mount

    def locate(self, path: str) -> Path:
        """Return the real path, with all links followed, if it lies inside."""
        with _explained(path):
            return self._inside(self._join(path), path)

    def is_folder(self, path: str) -> bool:
        with _explained(path):
            return self.locate(path).is_dir()

    def walk(self, path: str, depth: int | None = None) -> Iterator[Path]:
        """Yield what is under a folder, in order, without descending links or showing those that lead out."""
        with _explained(path):
            yield from self._walk(self.locate(path), depth)

    def name_of(self, real: Path) -> str:
        """Return the path by which the model knows a real one."""
        return str(PurePosixPath(self._mount or "", real.relative_to(self.root).as_posix()))

    def read(self, path: str) -> str:
        real = self.locate(path)
        with _explained(path):
            if real.stat().st_size > MAX_BYTES:
                raise ToolError(f"{path!r} is over {MAX_BYTES:,} bytes. Ask for it as an input file.")
            if not real.is_file():
                raise ToolError(f"{path!r} is not a regular file.")
            return real.read_bytes().decode()

    def write(self, path: str, text: str, *, overwrite: bool) -> None:
        """Write the whole file or none of it."""
        with _changing, _explained(path):
            real = self.locate(path)
            if real.exists() and not (overwrite and real.is_file()):
                raise ToolError(f"{path!r} already exists. Edit it, or choose another name.")
            real.parent.mkdir(parents=True, exist_ok=True)
            # A new file takes the name, so a hard link to a file outside is never written through.
            draft = real.with_name(f".{uuid.uuid4().hex}.tmp")
            try:
                draft.touch()
                if real.exists():
                    shutil.copymode(real, draft)
                draft.write_bytes(text.encode())
                draft.replace(real)
            finally:
                draft.unlink(missing_ok=True)

    def replace(self, path: str, old: str, new: str) -> None:
        """Replace the only occurrence of `old`."""
        with _changing:
            self.write(path, _replaced(self.read(path), old, new), overwrite=True)

    def insert(self, path: str, after_line: int, new: str) -> None:
        with _changing:
            self.write(path, _inserted(self.read(path), after_line, new), overwrite=True)

    def move(self, path: str, new_path: str) -> None:
        with _changing, _explained(path):
            source, target = self._entry(path), self._entry(new_path)
            source.lstat()
            if os.path.lexists(target):
                raise ToolError(f"{new_path!r} already exists. Choose another name.")
            target.parent.mkdir(parents=True, exist_ok=True)
            source.rename(target)

    def delete(self, path: str, *, folders: bool) -> None:
        with _changing, _explained(path):
            entry = self._entry(path)
            if folders and entry.is_dir() and not entry.is_symlink():
                shutil.rmtree(entry)
            else:
                entry.unlink()

    def _entry(self, path: str) -> Path:
        """Like `locate`, but a link stands for itself, so that moving or deleting it spares its target."""
        with _explained(path):
            joined = self._join(path)
            if joined == self.root or joined.name == "..":
                raise ToolError(f"{path!r} can't be moved or deleted. Name something inside the folder.")
            return self._inside(joined.parent, path) / joined.name

    def _join(self, path: str) -> Path:
        if self._mount and PurePosixPath(path).is_relative_to(self._mount):
            return self.root / PurePosixPath(path).relative_to(self._mount)
        return self.root / path

    def _inside(self, joined: Path, path: str) -> Path:
        real = Path(os.path.realpath(joined))
        # realpath gives up at a loop or an over-long name, and then leaves later links unfollowed.
        if not real.is_relative_to(self.root) or any(map(Path.is_symlink, [real, *real.parents])):
            where = f"under {self._mount}" if self._mount else "relative to it"
            raise ToolError(f"{path!r} leads outside the folder. Use a path {where}.")
        return real

    def _walk(self, folder: Path, depth: int | None) -> Iterator[Path]:
        for entry in sorted(folder.iterdir()):
            if not entry.is_symlink():
                yield entry
                if entry.is_dir() and depth != 1:
                    yield from self._walk(entry, depth and depth - 1)
            elif Path(os.path.realpath(entry)).is_relative_to(self.root):
                yield entry


def split_lines(text: str) -> list[str]:
    """Split at line feeds only, as editors do; `str.splitlines` also splits at form feeds and the like."""
    *lines, last = text.split("\n")
    return [f"{line}\n" for line in lines] + ([last] if last else [])


def _replaced(text: str, old: str, new: str) -> str:
    if _uses_crlf(text):
        old, new = _with_crlf(old), _with_crlf(new)
    first = text.find(old) if old else -1
    if first < 0:
        raise ToolError("The text to replace is not in the file. It must match exactly.")
    if text.find(old, first + 1) >= 0:
        raise ToolError("The text to replace is in the file more than once. Add the lines around it.")
    return text.replace(old, new, 1)


def _inserted(text: str, after_line: int, new: str) -> str:
    lines = split_lines(text)
    if not 0 <= after_line <= len(lines):
        raise ToolError(f"The file has {len(lines)} lines. Insert after a line from 0 to {len(lines)}.")
    before, after = "".join(lines[:after_line]), "".join(lines[after_line:])
    added = ("\n" if before and not before.endswith("\n") else "") + new.removesuffix("\n") + "\n"
    return before + (_with_crlf(added) if _uses_crlf(text) else added) + after


def _uses_crlf(text: str) -> bool:
    return 0 < text.count("\r\n") == text.count("\n")


def _with_crlf(text: str) -> str:
    return text.replace("\r\n", "\n").replace("\n", "\r\n")


@contextmanager
def _explained(path: str) -> Iterator[None]:
    """Turn a failure into one for the model, which shows none of the host's paths."""
    try:
        yield
    except UnicodeError:
        raise ToolError(f"{path!r}: only UTF-8 text can be read and written.") from None
    except OSError as error:
        raise ToolError(f"{path!r}: {error.strerror}.") from None
    except ValueError as error:
        raise ToolError(f"{path!r} is not a valid path: {error}.") from None
