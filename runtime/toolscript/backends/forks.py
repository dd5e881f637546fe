"""Keeping a sandbox's descriptors out of processes that the host forks.

A sandbox ends when the host's end of its channel closes. A forked child that still had that descriptor, such
as a worker of a `ProcessPoolExecutor`, would keep the sandbox alive after the host's death.
"""

import os
import threading
import weakref
from contextlib import suppress
from typing import Protocol, TypeVar


class _HasDescriptor(Protocol):
    def fileno(self) -> int: ...


_File = TypeVar("_File", bound=_HasDescriptor)

_private: weakref.WeakSet[_HasDescriptor] = weakref.WeakSet()

no_fork = threading.RLock()
"""While this is held, another thread's `os.fork` waits. Hold it from opening a file until `keep_from_forks`."""


def keep_from_forks(file: _File) -> _File:
    """Return `file`, whose descriptor will lead to /dev/null in any forked child."""
    with no_fork:
        _private.add(file)
    return file


def _drop_in_child() -> None:
    # Closing them would let the inherited objects close some later file that got the same number.
    with open(os.devnull, "r+b", buffering=0) as null:
        for file in _private:
            with suppress(OSError, ValueError):  # It is closed already.
                os.dup2(null.fileno(), file.fileno(), inheritable=False)
    _private.clear()
    no_fork.release()


if hasattr(os, "register_at_fork"):
    os.register_at_fork(
        before=no_fork.acquire, after_in_parent=no_fork.release, after_in_child=_drop_in_child
    )
