"""When two calls of a tool are equal.

Calls are equal if they were given the same values. The order of keys makes no difference, nor does 1.0 for 1,
a tuple for a list, or a default that is spelt out. Nor does anything that the tool's own types add to the
arguments, such as an id from a `default_factory` or a timestamp from a validator.
"""

import dataclasses
import marshal
from collections.abc import Callable, Iterable
from decimal import Decimal
from hashlib import blake2s
from typing import Any, Protocol

from toolscript.tools.describe.interface import Interface, Keywords
from toolscript.tools.describe.json_values import fields_of_record
from toolscript_guest.wire.values import ENCODE_ERRORS, make_encoder

EMPTY_FACTORIES = (list, dict, set, frozenset, tuple)

_EXACT = frozenset({int, bool, type(None)})
_LONG_TEXT = 256
_PIECE = 1024 * 1024
# Later versions of the format write an object differently if it is interned or shared.
_MARSHAL_VERSION = 2
_NEW_HASH = blake2s(digest_size=16).copy


class _Tool(Protocol):
    @property
    def name(self) -> str: ...
    @property
    def key(self) -> Callable[..., Any] | None: ...
    @property
    def interface(self) -> Interface: ...


class DerivedArguments(dict[str, Any]):
    """Arguments that the tool's own validators or factories have worked on.

    `given` is the `fingerprint` of the values as they were before that.
    """

    __slots__ = ("given",)
    given: Any


def call_key(tool: _Tool, arguments: Keywords) -> bytes:
    """16 bytes that equal calls share, in any process. `arguments` is what `validate` or `bind` returned."""
    parts: list[Any] = [tool.name]
    if tool.key is not None:
        parts.append(fingerprint(tool.key(tool.interface.with_defaults(arguments))))
    elif type(arguments) is DerivedArguments:
        parts.append(arguments.given)
    else:
        arguments = tool.interface.with_defaults(arguments)
        for name in sorted(arguments):
            value = arguments[name]
            kind = type(value)
            is_own_fingerprint = kind in _EXACT or (kind is str and len(value) < _LONG_TEXT)
            parts += name, value if is_own_fingerprint else fingerprint(value)
    digest = _NEW_HASH()
    digest.update(marshal.dumps(parts, _MARSHAL_VERSION))
    return digest.digest()


def fingerprint(value: Any) -> Any:
    """A small stand-in that equal values share: a scalar, or a tuple that starts with the kind of value."""
    kind = type(value)
    if kind in _EXACT:
        return value
    if isinstance(value, float):
        return int(value) if value.is_integer() else float(value) if value == value else ("nan",)
    if kind is str or kind is bytes:
        return value if len(value) < _LONG_TEXT else _digest("text", _pieces(value))
    if isinstance(value, list | tuple):
        return _digest("list", map(fingerprint, value))
    if isinstance(value, dict):
        return _unordered("dict", ((fingerprint(key), fingerprint(item)) for key, item in value.items()))
    if isinstance(value, set | frozenset):
        return _unordered("set", map(fingerprint, value))
    if isinstance(value, Decimal):
        is_usual = value.is_finite() and abs(value.adjusted()) < 1000
        return "decimal", value.as_integer_ratio() if is_usual else str(value)
    if (fields := fields_of_record(value)) is not None:
        return fingerprint({name: item for name, item in fields.items() if not _is_made_up(value, name)})
    try:
        return _digest("value", _pieces(make_encoder()(value)))
    except ENCODE_ERRORS:
        # What pydantic builds from text, such as a secret or a fraction.
        return "object", fingerprint(str(getattr(value, "get_secret_value", lambda: value)()))


def _is_made_up(record: Any, name: str) -> bool:
    """Whether a model's field was left to a factory, such as `uuid4`. A tool's `key=` may return a model."""
    if dataclasses.is_dataclass(record) or name in record.model_fields_set:
        return False
    return type(record).model_fields[name].default_factory not in (None, *EMPTY_FACTORIES)


def _digest(kind: str, parts: Iterable[Any]) -> tuple[str, bytes]:
    digest = _NEW_HASH()
    for part in parts:
        digest.update(marshal.dumps(part, _MARSHAL_VERSION))
    return kind, digest.digest()


def _unordered(kind: str, parts: Iterable[Any]) -> tuple[str, bytes]:
    return _digest(kind, sorted(marshal.dumps(part, _MARSHAL_VERSION) for part in parts))


def _pieces(value: str | bytes) -> Iterable[str | bytes]:
    """One piece at a time, so that a large value is never copied whole."""
    return (value[start : start + _PIECE] for start in range(0, len(value), _PIECE))
