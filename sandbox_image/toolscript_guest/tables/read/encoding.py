"""Bytes in whatever encoding, as UTF-8."""

import codecs

import chardet
import numpy as np

from toolscript_guest.tables.errors import TableError

_STEP, _BLOCK, _PAGE = 1 << 20, 1 << 17, 1 << 12
_UNICODE = ("ascii", "utf-8", "utf-8-sig", "utf-16", "utf-16-le", "utf-16-be", "utf-32")
_LIKELY = (*_UNICODE, "cp1252", "cp932", "gb18030")


def to_utf8(data: memoryview, stated: str | None, notes: list[str]) -> memoryview:
    """Bytes that are UTF-8 already are returned as they are, for whoever parses them to check."""
    encoding = stated or _detect(data, notes)
    if stated or encoding not in ("ascii", "utf-8", "utf-8-sig"):
        try:
            data = memoryview(str(data, encoding).encode())
        except LookupError:
            raise TableError(f'there is no encoding {encoding!r}. Pass one such as "cp1251".') from None
        except UnicodeError:
            raise undecodable(encoding) from None
    return data[3:] if bytes(data[:3]) == codecs.BOM_UTF8 else data


def undecodable(encoding: str) -> TableError:
    return TableError(f"the file is truncated, or not all of it is {encoding} text. Pass encoding=.")


def _detect(data: memoryview, notes: list[str]) -> str:
    # Plain ASCII tells nothing, and searching all of it would take half as long as parsing it.
    codes = np.frombuffer(data, np.uint8)
    start = next((at for at in range(0, len(data), _STEP) if codes[at : at + _STEP].max() > 127), 0)
    if len(data) > _BLOCK:
        start += int(np.argmax(codes[start : start + _STEP] > 127)) // _PAGE * _PAGE
    sample = bytes(data[start : start + _BLOCK + _PAGE])
    found = chardet.detect(sample, max_bytes=_BLOCK, include_encodings=_LIKELY, compat_names=False)
    if (encoding := found["encoding"]) is None:
        raise TableError("mislabelled or damaged: it holds binary data. If it is text, pass encoding=.")
    if encoding not in _UNICODE:
        notes.append(
            f'Not Unicode: read as {encoding}. If letters look wrong, pass encoding="cp1250" or such.'
        )
    return encoding
