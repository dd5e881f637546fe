"""Values as bytes, the same at both ends of the link. Nothing is pickled."""

from collections.abc import Callable
from typing import Any

from msgpack import Packer, unpackb

from .decoding import read_array, read_extension
from .encoding import packable
from .tags import WireValueError

ENCODE_ERRORS: tuple[type[Exception], ...] = (ValueError, TypeError, BufferError, RuntimeError)


def make_encoder() -> Callable[[Any], bytes]:
    return Packer(default=packable, strict_types=True, unicode_errors="surrogatepass").pack


def explain(error: Exception) -> str:
    return str(error)


def decode(data: bytes) -> Any:
    return unpackb(
        data, ext_hook=read_extension, list_hook=read_array, strict_map_key=False, unicode_errors="surrogatepass"
    )


def decode_untrusted(data: bytes) -> Any:
    try:
        return decode(data)
    except Exception as error:
        raise WireValueError("The message is malformed.") from error


def table_rows(frame: Any) -> list[dict[Any, Any]]:
    return decode(make_encoder()(frame.to_dict("records")))
