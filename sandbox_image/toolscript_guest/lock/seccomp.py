"""Compiles rules about system calls into a filter, and installs it. See seccomp(2)."""

import ctypes
import errno
import struct
from collections.abc import Iterable
from typing import NamedTuple

from toolscript_guest.lock.syscalls import machine, syscall

ALLOW = 0x7FFF0000
ASK_BROKER = 0x7FC00000
_FAIL = 0x00050000
FORBIDDEN = _FAIL | errno.EPERM
UNSUPPORTED = _FAIL | errno.ENOTSUP
UNKNOWN = _FAIL | errno.ENOSYS  # Libraries take this for an older kernel, and try an older call.
_KILL = 0x80000000

_LOAD, _AND, _JUMP_IF_EQUAL, _RETURN = 0x20, 0x54, 0x15, 0x06
_NUMBER_AT, _ARCHITECTURE_AT, _ARGUMENTS_AT = 0, 4, 16
_SET_MODE_FILTER, _NEW_LISTENER = 1, 8


class When(NamedTuple):
    """The low 32 bits of an argument, under a mask, are one of some values."""

    argument: int
    values: tuple[int, ...]
    mask: int = 0xFFFFFFFF


class Rule(NamedTuple):
    """The first rule that fits a call decides."""

    syscall: str
    action: int
    when: When | None = None


def install(rules: Iterable[Rule], *, otherwise: int, listen: bool = False) -> int:
    """With `listen`, returns the descriptor on which `ASK_BROKER` calls wait for their answer."""
    code = b"".join(_compile(rules, otherwise))
    buffer = ctypes.create_string_buffer(code)
    program = struct.pack("HP", len(code) // 8, ctypes.addressof(buffer))
    try:
        return syscall("seccomp", _SET_MODE_FILTER, _NEW_LISTENER if listen else 0, program)
    except OSError as error:
        if error.errno == errno.EBUSY:
            raise OSError(
                "seccomp allows one listener, and something around this process has it (EBUSY). On WSL 2 that is "
                "mirrored networking: set networkingMode=nat in .wslconfig and run `wsl --shutdown`, or use Docker"
            ) from None
        raise OSError(
            f"seccomp refused the filter ({error.strerror}). It needs a kernel with CONFIG_SECCOMP_FILTER"
        ) from None


def _compile(rules: Iterable[Rule], otherwise: int) -> list[bytes]:
    architecture, numbers = machine()
    code = [_step(_LOAD, _ARCHITECTURE_AT), _step(_JUMP_IF_EQUAL, architecture, 1), _step(_RETURN, _KILL)]
    for rule in rules:
        if rule.syscall in numbers:
            body = [*_test(rule.when), _step(_RETURN, rule.action)]
            code += [_step(_LOAD, _NUMBER_AT), _step(_JUMP_IF_EQUAL, numbers[rule.syscall], 0, len(body))]
            code += body
    return [*code, _step(_RETURN, otherwise)]


def _test(when: When | None) -> list[bytes]:
    """Steps that go on to the next one if the condition holds, and else skip it."""
    if when is None:
        return []
    code = [_step(_LOAD, _ARGUMENTS_AT + 8 * when.argument), _step(_AND, when.mask)]
    for left, value in reversed(list(enumerate(when.values))):
        code.append(_step(_JUMP_IF_EQUAL, value, left, 0 if left else 1))
    return code


def _step(operation: int, operand: int, skip_if_true: int = 0, skip_if_false: int = 0) -> bytes:
    return struct.pack("HBBI", operation, skip_if_true, skip_if_false, operand)
