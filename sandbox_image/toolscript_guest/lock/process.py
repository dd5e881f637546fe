"""Locking a worker: the steps, and the system calls that it may still make. All others fail as unknown."""

import fcntl
import os
import signal
import socket
import struct
import termios
from collections.abc import Sequence

from toolscript_guest.lock import landlock, seccomp
from toolscript_guest.lock.seccomp import ALLOW, ASK_BROKER, FORBIDDEN, UNSUPPORTED, Rule, When
from toolscript_guest.lock.syscalls import PR_SET_NO_NEW_PRIVS, PR_SET_PDEATHSIG, prctl, syscall

_CAPABILITY_VERSION_3 = 0x20080522
_FILES = """
    read write readv writev pread64 pwrite64 preadv pwritev preadv2 pwritev2 lseek close close_range
    open openat stat lstat fstat newfstatat statx statfs fstatfs access faccessat faccessat2 getdents64
    readlink readlinkat getcwd chdir fchdir mkdir mkdirat rmdir unlink unlinkat rename renameat renameat2
    link linkat symlink symlinkat umask ftruncate fsync fdatasync fadvise64 flock sendfile dup dup2 dup3
"""
_MEMORY = "brk mmap munmap mremap mprotect madvise msync mincore membarrier"
_WAITING = """
    futex poll ppoll select pselect6 epoll_create1 epoll_ctl epoll_wait epoll_pwait epoll_pwait2 eventfd2
    pipe pipe2 sendto recvfrom recvmsg shutdown getsockname getpeername getsockopt setsockopt
    nanosleep clock_nanosleep sched_yield pause restart_syscall
"""
_ITSELF = """
    rt_sigaction rt_sigprocmask rt_sigreturn rt_sigpending rt_sigtimedwait rt_sigsuspend sigaltstack
    alarm setitimer getitimer set_robust_list set_tid_address rseq exit exit_group
    getpid getppid gettid getuid geteuid getgid getegid getgroups getresuid getresgid getpgrp
    getrlimit getrusage times sched_getaffinity getcpu
    clock_gettime clock_getres gettimeofday time getrandom uname sysinfo
"""
# Landlock has no say over these, so the supervisor decides.
_BROKERED = "clone chmod fchmod fchmodat utimensat"
_MOVES = "rename renameat renameat2"
_FORBIDDEN = """
    socket socketpair connect bind clone fork vfork execve execveat kill tgkill ptrace truncate
    chown fchown lchown fchownat mknod mknodat prlimit64 sched_setaffinity setpriority prctl fcntl
"""
_UNSUPPORTED = """
    ioctl fallocate getxattr lgetxattr fgetxattr listxattr llistxattr flistxattr setxattr lsetxattr fsetxattr
"""
_THREAD = 0x100 | 0x400 | 0x10000  # CLONE_VM, CLONE_FILES and CLONE_THREAD.
_NAMESPACES = 0x7E020000
_NAMING = (15, 16, 0x53564D41)  # PR_SET_NAME, PR_GET_NAME and PR_SET_VMA.
# Not F_SETOWN or F_SETLEASE, by which a descriptor signals or stalls another process.
_FCNTLS = (
    *(fcntl.F_DUPFD, fcntl.F_DUPFD_CLOEXEC, fcntl.F_GETFD, fcntl.F_SETFD, fcntl.F_GETFL, fcntl.F_SETFL),
    *(fcntl.F_GETLK, fcntl.F_SETLK, fcntl.F_SETLKW, fcntl.F_OFD_GETLK, fcntl.F_OFD_SETLK, fcntl.F_OFD_SETLKW),
)
_IOCTLS = (
    termios.TCGETS,
    termios.TIOCGWINSZ,
    termios.FIONREAD,
    termios.FIONBIO,
    termios.FIOCLEX,
    termios.FIONCLEX,
)
_SOCKET_TYPE = 0xF


def lock_this_process(readable: Sequence[str], writable: Sequence[str], broker: socket.socket) -> None:
    """Lock the calling process, which must have one thread, for good. Raises `OSError` if any step fails.

    `broker` is sent the descriptor that a `Broker` listens on.
    """
    prctl(PR_SET_NO_NEW_PRIVS, 1)
    version = landlock.kernel_version()
    landlock.restrict(readable, writable, version)
    syscall("capset", struct.pack("Ii", _CAPABILITY_VERSION_3, 0), bytes(24))
    prctl(PR_SET_PDEATHSIG, signal.SIGKILL)
    listener = seccomp.install(brokered(version), otherwise=seccomp.ALLOW, listen=True)
    socket.send_fds(broker, [b"."], [listener])
    os.close(listener)
    rules = allow_list(os.getpid(), landlock_guards_truncate=version >= landlock.TRUNCATE_VERSION)
    seccomp.install(rules, otherwise=seccomp.UNKNOWN)


def brokered(landlock_version: int) -> list[Rule]:
    # Version 1 refuses every move between folders, even the worker's own.
    moves = _MOVES if landlock_version < landlock.REFER_VERSION else ""
    return _each(f"{_BROKERED} {moves}", ASK_BROKER)


def allow_list(pid: int, *, landlock_guards_truncate: bool) -> list[Rule]:
    # Before version 3, Landlock lets a file that may only be read be emptied as it is opened.
    emptying, mask = (os.O_TRUNC | os.O_RDONLY, os.O_TRUNC | os.O_ACCMODE), os.O_TRUNC | os.O_ACCMODE
    return [
        Rule("open", FORBIDDEN, When(1, emptying, mask)),
        Rule("openat", FORBIDDEN, When(2, emptying, mask)),
        *_each(_WAITING + _FILES + _MEMORY + _ITSELF, ALLOW),
        Rule("truncate", ALLOW if landlock_guards_truncate else FORBIDDEN),
        *_each(_BROKERED.removeprefix("clone"), ALLOW),
        Rule("clone", ALLOW, When(0, (_THREAD,), _THREAD | _NAMESPACES)),
        Rule("kill", ALLOW, When(0, (pid,))),
        Rule("tgkill", ALLOW, When(0, (pid,))),
        Rule("prlimit64", ALLOW, When(0, (0,))),
        Rule("prctl", ALLOW, When(0, _NAMING)),
        Rule("fcntl", ALLOW, When(1, _FCNTLS)),
        Rule("ioctl", ALLOW, When(1, _IOCTLS)),
        # One of a pair of datagram sockets could still send to any address.
        Rule("socketpair", ALLOW, When(1, (socket.SOCK_STREAM,), _SOCKET_TYPE)),
        *_each(_FORBIDDEN, FORBIDDEN),
        *_each(_UNSUPPORTED, UNSUPPORTED),
    ]


def _each(syscalls: str, action: int) -> list[Rule]:
    return [Rule(name, action) for name in syscalls.split()]
