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
        folder = os.open(root, os.O_DIRECTORY)
    except FileNotFoundError:
        return
    # Only the current folder is open, so neither a path's length nor the number of descriptors is a limit.
    levels = [_delete_files(folder)]
    while levels[0]:
        if subfolders := levels[-1]:
            os.chmod(subfolders[-1], 0o700, dir_fd=folder)
            folder = _go_to(subfolders[-1], folder)
            levels.append(_delete_files(folder))
        else:
            levels.pop()
            folder = _go_to("..", folder)
            os.rmdir(levels[-1].pop(), dir_fd=folder)
    os.close(folder)
    os.rmdir(root)


def _delete_files(folder: int) -> list[str]:
    """Returns the names of the subfolders, which are left."""
    subfolders = []
    for entry in list(os.scandir(folder)):
        if entry.is_dir(follow_symlinks=False):
            subfolders.append(entry.name)
        else:
            os.unlink(entry.name, dir_fd=folder)
    return subfolders


def _go_to(name: str, folder: int) -> int:
    try:
        return os.open(name, os.O_DIRECTORY | os.O_NOFOLLOW, dir_fd=folder)
    finally:
        os.close(folder)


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
