"""The writes of a task: those not to be repeated, and those whose outcome nobody knows."""

import dataclasses
import hashlib
from collections import Counter, deque
from collections.abc import Iterable
from decimal import Decimal
from typing import Any

from pydantic import BaseModel

from toolscript.dispatch.call import Call
from toolscript.dispatch.tally import shorten
from toolscript.tools.tool import Tool
from toolscript_guest.wire.values import ENCODE_ERRORS, make_encoder

_EXAMPLES = 10
_UNKNOWN_SHOWN = 100
_SPELT_OUT = 32
_PIECE = 1024 * 1024


class KeptWrites:
    """Saved results of an attempt's writes, by key. Each later program may use each result once."""

    def __init__(self) -> None:
        self.unknown: dict[bytes, str] = {}
        self._saved: dict[bytes, list[Any]] = {}
        self._used: Counter[bytes] = Counter()
        self._new: list[tuple[bytes, Any]] = []
        self._made: Counter[str] = Counter()
        self._latest: deque[str] = deque(maxlen=_EXAMPLES)

    def __len__(self) -> int:
        return sum(map(len, self._saved.values()))

    def reuse(self, call: Call) -> bool:
        """Give the call a saved result, if one is left for it in this round."""
        assert call.key is not None
        saved, used = self._saved.get(call.key, ()), self._used[call.key]
        if used >= len(saved):
            return False
        call.value = saved[used]
        self._used[call.key] += 1
        return True

    def record(self, call: Call) -> None:
        """Note how a write that really ran has ended."""
        assert call.key is not None
        self._note(call.route.tool.name, call.key, call.arguments, made=call.status == "ok")
        if call.status != "ok":
            return
        if call.group.again:
            self.unknown.pop(call.key, None)
        if call.withdrawn:  # Its caller never heard, so may try again even in this round.
            self._saved.setdefault(call.key, []).append(call.value)
        else:
            self._new.append((call.key, call.value))

    def restore(
        self, name: str, key: bytes, arguments: dict[str, Any], result: list[Any] | None, *, reusable: bool
    ) -> None:
        """Take up a write from before a crash. `result` has its one value, or is None if nobody knows."""
        self._note(name, key, arguments, made=result is not None)
        if result:
            self.unknown.pop(key, None)
        if result and reusable:
            self._saved.setdefault(key, []).extend(result)

    def end_round(self, *, clean: bool) -> None:
        """Keep an attempt's writes, or drop those that a clean program has used."""
        if clean:
            for key, used in self._used.items():
                del self._saved[key][:used]
        else:
            for key, value in self._new:
                self._saved.setdefault(key, []).append(value)
        self._used.clear()
        self._new.clear()

    def describe(self) -> str:
        """All writes so far, in a few lines, for a conversation that didn't see them."""
        lines = [f"{name}: {count} made" for name, count in self._made.items()]
        if lines:
            lines += ["The latest:", *(f"  {text}" for text in self._latest)]
        if kept := len(self):
            lines.append(
                f"{kept} of them are kept: an equal call gets the saved result and does not run again."
            )
        if self.unknown:
            lines.append(f"{len(self.unknown)} may or may not have happened (outcome unknown):")
            lines += [f"  {text}" for text in list(self.unknown.values())[:_UNKNOWN_SHOWN]]
        return "\n".join(lines)

    def _note(self, name: str, key: bytes, arguments: dict[str, Any], *, made: bool) -> None:
        text = f"{name}({shorten(arguments)})"
        if made:
            self._made[name] += 1
            self._latest.append(text)
        else:
            self.unknown[key] = text


def key_of(tool: Tool, arguments: dict[str, Any]) -> bytes:
    """A digest that equal calls share, in any process."""
    identity = tool.key(arguments) if tool.key else arguments
    return _digest("call", [ascii(tool.name), _canonical(identity)]).encode()


def _canonical(value: Any) -> str:
    """A short line for the value, without what doesn't make a call different: the order of keys, and 1.0 for 1."""
    if value is None or type(value) is bool:
        return str(value)
    if type(value) is str or type(value) is bytes:
        return ascii(value) if len(value) <= _SPELT_OUT else _digest(type(value).__name__, _pieces(value))
    if type(value) is int:
        return hex(value)
    if isinstance(value, float):
        return hex(int(value)) if value.is_integer() else float.__repr__(value)
    if isinstance(value, Decimal):
        is_usual = value.is_finite() and abs(value.adjusted()) < 1000
        return _digest("decimal", map(hex, value.as_integer_ratio()) if is_usual else [str(value)])
    if isinstance(value, list | tuple):
        return _digest("list", map(_canonical, value))
    if isinstance(value, dict):
        return _digest("dict", sorted(f"{_canonical(k)} {_canonical(v)}" for k, v in value.items()))
    if isinstance(value, set | frozenset):
        return _digest("set", sorted(map(_canonical, value)))
    if isinstance(value, BaseModel):
        return _canonical({name: item for name, item in value if not _is_made_up(value, name)})
    if dataclasses.is_dataclass(value):
        return _canonical({field.name: getattr(value, field.name) for field in dataclasses.fields(value)})
    try:
        return _digest("value", [make_encoder()(value)])
    except ENCODE_ERRORS:
        # What pydantic builds from text, such as a URL or a secret.
        return _digest("text", [str(getattr(value, "get_secret_value", lambda: value)())])


def _digest(kind: str, parts: Iterable[str | bytes]) -> str:
    """One part at a time, so that a large value is never written out whole."""
    digest = hashlib.blake2b(digest_size=16, person=kind.encode())
    for part in parts:
        digest.update(part.encode(errors="surrogatepass") if isinstance(part, str) else part)
        digest.update(b"\n")
    return digest.hexdigest()


def _pieces(value: str | bytes) -> Iterable[str | bytes]:
    return (value[start : start + _PIECE] for start in range(0, len(value), _PIECE))


def _is_made_up(model: BaseModel, name: str) -> bool:
    """Whether a field was left to a factory, such as `uuid4` or `now`, which gives each call another value."""
    if name in model.model_fields_set:
        return False
    return type(model).model_fields[name].default_factory not in (None, list, dict, set)
