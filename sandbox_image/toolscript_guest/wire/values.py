"""Values as bytes, the same at both ends of the link. Nothing is pickled."""

import gc
from collections.abc import Callable
from functools import partial
from typing import Any, NoReturn

from msgpack import Packer, unpackb

from toolscript_guest.wire.budget import MAX_DEPTH, Budget, MessageScanner, Nesting
from toolscript_guest.wire.decoding import Decoder
from toolscript_guest.wire.encoding import packable
from toolscript_guest.wire.extensions import Bytes, WireValueError
from toolscript_guest.wire.frames import SHARED_FRAME
from toolscript_guest.wire.untrusted import UntrustedDecoder

__all__ = [
    "ENCODE_ERRORS",
    "WireValueError",
    "decode",
    "decode_untrusted",
    "explain",
    "make_encoder",
    "table_rows",
]

ENCODE_ERRORS: tuple[type[Exception], ...] = (ValueError, BufferError, RuntimeError)

LARGE = 64 * 1024
TRUSTING = Decoder()


def make_encoder() -> Callable[[Any], bytes]:
    """A function from a value to one msgpack object, for one thread. It raises only `ENCODE_ERRORS`."""
    new_packer = partial(Packer, default=packable, strict_types=True, buf_size=LARGE)
    pack = new_packer().pack

    def encode(value: Any) -> bytes:
        nonlocal pack
        try:
            data: bytes = pack(value)
        except UnicodeEncodeError:
            # Being ready for a lone surrogate would copy every string, so only these values pay for it.
            data = new_packer(unicode_errors="surrogatepass").pack(value)
        if len(data) > LARGE:
            pack = new_packer().pack  # A packer never gives back its buffer.
        return data

    return encode


def explain(error: Exception) -> str:
    """Why a value couldn't be encoded, and what to do."""
    if isinstance(error, WireValueError):
        return str(error)
    if "recursion" in str(error):
        return "A value that contains itself, or is nested hundreds deep, can't be sent. Flatten it."
    return f"A value can't be sent: {error}."


def decode(data: Bytes) -> Any:
    """The value that the host sent."""
    return TRUSTING.decode(data) if len(data) < LARGE else without_collection(TRUSTING.decode, data)


def decode_untrusted(data: Bytes, budget: Budget, *, is_weighed: bool = False) -> Any:
    """The value that the sandbox sent. Whatever the bytes, this raises only `WireValueError`.

    A message larger than a shared frame is measured first, unless a `MessageScanner` has done that already.
    """
    if len(data) <= MAX_DEPTH:
        # Too short to pass any limit, which spares the usual small call every check.
        try:
            return unpackb(data, ext_hook=not_plain, timestamp=2)
        except ValueError:
            pass
    try:
        if len(data) <= SHARED_FRAME:
            nesting = Nesting()
            nesting.follow(data)
            nesting.end()
        elif not is_weighed:
            MessageScanner(len(data), budget).scan(memoryview(data))
        return without_collection(UntrustedDecoder(len(data), budget).decode, data)
    except WireValueError:
        raise
    except Exception as error:
        reason = f"{type(error).__name__}: {error!s:.200}"
        raise WireValueError(f"A message is malformed or too large: {reason}") from None


def not_plain(code: int, data: bytes) -> NoReturn:
    raise ValueError


def without_collection(read: Callable[[Bytes], Any], data: Bytes) -> Any:
    """Decoding makes no garbage, but its allocations would set off one full collection after another."""
    if len(data) < LARGE or not gc.isenabled():
        return read(data)
    gc.disable()
    try:
        return read(data)
    finally:
        gc.enable()


def table_rows(frame: Any) -> list[dict[Any, Any]]:
    """The rows of a pandas or polars DataFrame as dicts of Python values, with None for a blank cell."""
    from toolscript_guest.wire.rows import rows_of

    return rows_of(frame)
