"""Locks the calling process, for good. Any part that is missing raises `OSError`."""

import os
import signal
import socket
import struct
from collections.abc import Sequence

from toolscript_guest.lock import landlock, seccomp
from toolscript_guest.lock.allowed import allow_list, brokered
from toolscript_guest.lock.kernel import PR_SET_NO_NEW_PRIVS, PR_SET_PDEATHSIG, prctl
from toolscript_guest.lock.syscalls import syscall

_CAPABILITY_VERSION_3 = 0x20080522


def lock_this_process(readable: Sequence[str], writable: Sequence[str], broker: socket.socket) -> None:
    """The process must have one thread. `broker` is sent the descriptor that a `Broker` listens on."""
    prctl(PR_SET_NO_NEW_PRIVS, 1)
    version = landlock.restrict(readable, writable)
    syscall("capset", struct.pack("Ii", _CAPABILITY_VERSION_3, 0), bytes(24))
    prctl(PR_SET_PDEATHSIG, signal.SIGKILL)
    listener = seccomp.install(brokered(), otherwise=seccomp.ALLOW, listen=True)
    socket.send_fds(broker, [b"."], [listener])
    os.close(listener)
    rules = allow_list(os.getpid(), landlock_guards_truncate=version >= landlock.TRUNCATE_VERSION)
    seccomp.install(rules, otherwise=seccomp.UNKNOWN)
