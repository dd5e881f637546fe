"""Measures, trims and removes folders that a hostile program has filled. No link is followed."""

import errno
import os
import stat
from collections.abc import Iterator, Sequence
from contextlib import suppress

from toolscript_guest.supervisor.procfs import deleted_mappings

SLACK = 1 << 20
"""Allowed beyond the limit, so that one file of the largest size fails to grow and no worker is killed."""

_BLOCK = 4096
_UNMEASURABLE = 1 << 62


def used(folders: Sequence[str], pid: int) -> int:
    """The bytes in the folders, and in the deleted files that the process keeps alive."""
    sizes = _deleted_but_mapped(folders, pid)
    names = 0
    for _, status in _entries(folders):
        if status is None:
            return _UNMEASURABLE
        names += status.st_ino in sizes  # A hard link, or a file seen twice as it was renamed.
        sizes[status.st_ino] = _size(status)
    sizes.update((status.st_ino, _size(status)) for status in _deleted_but_open(pid))
    return sum(sizes.values()) + names * _BLOCK


def count(folder: str) -> int:
    """How many files and folders are under a folder."""
    return sum(_UNMEASURABLE if status is None else 1 for _, status in _entries([folder]))


def trim(folders: Sequence[str], limit: int) -> None:
    """Remove what was written last, until the rest fits. No worker may be running."""
    entries = []
    for path, status in list(_entries(folders)):
        if status is None:
            remove_tree(path)
        else:
            entries.append((stat.S_ISDIR(status.st_mode), -status.st_ctime_ns, path, _size(status)))
    excess = sum(size for *_, size in entries) - limit
    for is_folder, _, path, size in sorted(entries):
        if excess <= 0:
            return
        with suppress(FileNotFoundError):
            os.chmod(os.path.dirname(path), 0o700)
            (remove_tree if is_folder else os.unlink)(path)
        excess -= size


def remove_tree(root: str) -> None:
    """Unlike `shutil.rmtree`, at any depth and with any modes. No worker may be running."""
    try:
        os.chmod(root, 0o700)
        top = os.open(root, os.O_DIRECTORY)
    except FileNotFoundError:
        return
    pending = _empty_into(top, ".")
    while pending:
        name = pending.pop()
        pending += _empty_into(top, name)
        os.rmdir(name, dir_fd=top)
    os.close(top)
    os.rmdir(root)


def _empty_into(top: int, name: str) -> list[str]:
    """Delete a folder's files, and move its folders up to the top, where their paths are short."""
    folder = os.open(name, os.O_DIRECTORY, dir_fd=top)
    moved = []
    for entry in list(os.scandir(folder)):
        if entry.is_dir(follow_symlinks=False):
            moved.append(os.urandom(12).hex())
            os.chmod(entry.name, 0o700, dir_fd=folder)
            os.rename(entry.name, moved[-1], src_dir_fd=folder, dst_dir_fd=top)
        else:
            os.unlink(entry.name, dir_fd=folder)
    os.close(folder)
    return moved


def _entries(folders: Sequence[str]) -> Iterator[tuple[str, os.stat_result | None]]:
    """All that is under the folders. A folder that can't be measured comes again, with None."""
    pending = list(folders)
    while pending:
        folder = pending.pop()
        try:
            with os.scandir(folder) as listing:
                for entry in listing:
                    with suppress(FileNotFoundError):
                        status = entry.stat(follow_symlinks=False)
                        yield entry.path, status
                        if stat.S_ISDIR(status.st_mode):
                            pending.append(entry.path)
        except OSError as error:
            if error.errno not in (errno.ENOENT, errno.ENOTDIR):
                yield folder, None


def _size(status: os.stat_result) -> int:
    return max(status.st_blocks * 512, _BLOCK)


def _deleted_but_open(pid: int) -> Iterator[os.stat_result]:
    for name in os.listdir(f"/proc/{pid}/fd"):
        with suppress(FileNotFoundError):
            status = os.stat(f"/proc/{pid}/fd/{name}")
            if stat.S_ISREG(status.st_mode) and status.st_nlink == 0:
                yield status


def _deleted_but_mapped(folders: Sequence[str], pid: int) -> dict[int, int]:
    """By inode, the least size that each such file can have. Its true size is shown only to root."""
    sizes: dict[int, int] = {}
    for mapping in deleted_mappings(pid):
        if mapping.path.startswith(tuple(folders)):
            sizes[mapping.inode] = max(sizes.get(mapping.inode, 0), mapping.size)
    return sizes
