"""Limits which files the calling process can open. See landlock(7)."""

import os
import stat
import struct
from collections.abc import Sequence

from toolscript_guest.lock.syscalls import syscall

REFER_VERSION, TRUNCATE_VERSION = 2, 3

_WRITE_FILE, _READ_FILE, _READ_DIR, _REMOVE_DIR, _REMOVE_FILE = (1 << bit for bit in range(1, 6))
_MAKE_DIR, _MAKE_REG, _MAKE_SYM, _REFER, _TRUNCATE = (1 << bit for bit in (7, 8, 12, 13, 14))
_FILE_RIGHTS = _READ_FILE | _WRITE_FILE | _TRUNCATE
_READ = _READ_FILE | _READ_DIR
_WRITE = _FILE_RIGHTS | _READ_DIR | _REMOVE_DIR | _REMOVE_FILE | _MAKE_DIR | _MAKE_REG | _MAKE_SYM | _REFER
_RIGHTS_BY_VERSION = {1: 13, 2: 14, 3: 15, 4: 15}  # Later versions have 16.
_GET_VERSION = _PATH_BENEATH = 1

# What numerical libraries read to size their pools. None of it is about other processes or the user.
_MACHINE_FACTS = (
    "/dev/random",
    "/dev/urandom",
    "/dev/zero",
    "/proc/cpuinfo",
    "/proc/meminfo",
    "/proc/self/cgroup",
    "/proc/self/maps",
    "/proc/self/stat",
    "/proc/self/statm",
    "/proc/self/status",
    "/sys/devices/system/cpu",
)
# DuckDB fails if it can see one of these and can't read it.
_CGROUP_LIMITS = ("cpu.max", "memory.max", "cpu.cfs_quota_us", "cpu.cfs_period_us", "memory.limit_in_bytes")


def kernel_version() -> int:
    """The kernel's version of Landlock. Raises `OSError` if it has none."""
    try:
        return syscall("landlock_create_ruleset", None, 0, _GET_VERSION)
    except OSError as error:
        raise OSError(
            f"Landlock is not available ({error.strerror}). It needs Linux 5.13 or later, with 'landlock' in "
            "the lsm= boot option, and in a container a seccomp profile that allows it"
        ) from None


def restrict(readable: Sequence[str], writable: Sequence[str], version: int) -> None:
    """Allow these files and folders and no others, with the rights that this version of Landlock knows."""
    known = (1 << _RIGHTS_BY_VERSION.get(version, 16)) - 1
    ruleset = syscall("landlock_create_ruleset", struct.pack("Q", known), 8, 0)
    for path in filter(os.path.exists, (*readable, *_MACHINE_FACTS, *_cgroup_limits())):
        _allow(ruleset, path, _READ)
    for path in (*writable, os.devnull):
        _allow(ruleset, path, _WRITE & known)
    syscall("landlock_restrict_self", ruleset, 0)
    os.close(ruleset)


def _cgroup_limits() -> list[str]:
    with open("/proc/self/cgroup", encoding="utf-8") as file:
        groups = {"", *(line.rstrip("\n").split(":", 2)[2] for line in file)}
    folders = [f"/sys/fs/cgroup/{kind}/{group}" for kind in ("", "cpu", "memory") for group in groups]
    return [f"{folder}/{name}" for folder in folders for name in _CGROUP_LIMITS]


def _allow(ruleset: int, path: str, rights: int) -> None:
    target = os.open(path, os.O_PATH)
    if not stat.S_ISDIR(os.fstat(target).st_mode):
        rights &= _FILE_RIGHTS
    syscall("landlock_add_rule", ruleset, _PATH_BENEATH, struct.pack("=Qi", rights, target), 0)
    os.close(target)
