"""The tags of a piece of XML, found all at once with numpy.

A sheet has millions of elements, and any XML parser that calls Python for each takes ten times as long. Outside
comments and CDATA, XML has a "<" only at the start of a tag, so the tags can be found without parsing.
"""

import re
from collections.abc import Iterator
from typing import IO, Any

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc

from toolscript_guest.tables.excel.values import escape_xml, unescape_controls
from toolscript_guest.tables.text.numbers import raised
from toolscript_guest.tables.text.shapes import STRING, Texts, buffers_of, from_buffers

_PIECE_BYTES = 1 << 20
_PADDING = b"<" + bytes(16)
_ENDS_NAME = np.isin(np.arange(256), list(b" \t\r\n/>"))
_ENTITIES = {"\r\n": "\n", "&lt;": "<", "&gt;": ">", "&quot;": '"', "&apos;": "'", "&amp;": "&"}
_ROOT = re.compile(rb"<(\w+:)?\w+[\s/>]")
_SUPERSCRIPT = re.compile(rb"(<vertAlign val=.superscript.[^<]*(?:<[^<]*/>\s*)*</rPr>\s*<t\b[^>]*>)([^<&_]*)")
_COMMENT_OR_CDATA = re.compile(rb"(?s)<!--.*?-->|<!\[CDATA\[(.*?)]]>")


def pieces(stream: IO[bytes], name: bytes) -> Iterator[bytes]:
    """Yield XML in pieces that each end with an element of this name, and then the rest.

    The root's namespace prefix, if it has one, is taken off every tag.
    """
    block, rest = stream.read(_PIECE_BYTES), bytearray()
    prefix = (root[1] if (root := _ROOT.search(block)) else None) or b""
    closing = b"</" + prefix + name + b">"
    while True:
        end = at + len(closing) if (at := block.rfind(closing)) >= 0 else 0
        if end or not block:
            piece = b"".join([rest, memoryview(block)[:end]])
            yield piece.replace(b"<" + prefix, b"<").replace(b"</" + prefix, b"</") if prefix else piece
            rest.clear()
        if not block:
            return
        rest += memoryview(block)[end:]
        block = stream.read(_PIECE_BYTES)


class Tags:
    """A tag is known by its index. Methods take and return arrays, with an item for each tag asked about."""

    def __init__(self, xml: bytes) -> None:
        if b"!" in xml and b"<!" in xml:
            xml = _COMMENT_OR_CDATA.sub(lambda m: escape_xml((m[1] or b"").decode()).encode(), xml)
        if b"superscript" in xml:
            xml = _SUPERSCRIPT.sub(lambda m: m[1] + raised(m[2].decode()).encode(), xml)
        self.data = np.frombuffer(xml + _PADDING, np.uint8)
        self.starts = np.flatnonzero(self.data == ord("<"))
        """The offset of each tag, and then that of the end."""
        self._initials = self.data[1:].take(self.starts)

    def named(self, name: bytes) -> Any:
        """Return the opening tags of the elements with this name."""
        tags = np.flatnonzero(self._initials == name[0])
        for at, letter in enumerate(name[1:], 2):
            tags = tags[self.data[at:].take(self.starts.take(tags)) == letter]
        return tags[_ENDS_NAME.take(self.data[len(name) + 1 :].take(self.starts.take(tags)))]

    def after(self, tags: Any, marker: bytes, usual: int) -> Any:
        """Return the offset that follows a marker in each tag, or 0. It is looked for at offset `usual` first."""
        starts = self.starts.take(tags)
        found, is_usual = starts + (usual + len(marker)), np.ones(len(tags), bool)
        for at, letter in enumerate(marker, usual):
            is_usual &= self.data[at:].take(starts) == letter
        if len(others := np.flatnonzero(~is_usual)):
            pattern = marker.decode().replace(" ", r"\s")
            offsets = np.array(pc.find_substring_regex(self.rest(tags[others], starts[others]), pattern))
            found[others] = np.where(offsets < 0, 0, starts[others] + offsets + len(marker))
        return found

    def rest(self, tags: Any, offsets: Any) -> Any:
        """Return as Arrow strings what lies between an offset in each tag and the next tag."""
        bounds = np.zeros(2 * len(tags) + 1, np.int64)
        bounds[1::2], bounds[2::2] = offsets, self.starts.take(tags + 1)
        return from_buffers(self.data, bounds).take(np.arange(1, 2 * len(tags), 2))

    def contents(self, tags: Any) -> Any:
        """Return the text, still escaped, of elements that have a name of one letter and no children."""
        offsets, ends = self.after(tags, b">", 2), self.starts.take(tags + 1)
        is_empty = (offsets == 0) | (self.data.take(offsets - 2) == ord("/"))
        return self.rest(tags, np.where(is_empty, ends, offsets))

    def strings(self, owners: Any) -> Any:
        """Return the text of each of a sheet's cells or shared strings: its `t` elements, without phonetics."""
        runs = self.named(b"t")
        runs = runs[~np.isin(runs - 1, self.named(b"rPh"))]
        bounds = np.append(runs.searchsorted(owners), len(runs))
        texts = pa.LargeListArray.from_arrays(bounds, self.contents(runs))
        return unescaped(pc.binary_join(texts, pa.scalar("", STRING)))


def unescaped(strings: Any) -> Any:
    """Return Arrow strings with XML's entities, and Excel's escapes such as _x000D_, as what they stand for."""
    strings.validate(full=True)
    raw = buffers_of(strings)[0].tobytes()
    if b"&#" in raw or b"_x" in raw:
        texts = (re.sub(r"&[^;]*;|\r\n", _letter, text) for text in strings.to_pylist())
        return Texts.of(map(unescape_controls, texts)).values
    for entity, letter in _ENTITIES.items():
        if entity.encode() in raw:
            strings = pc.replace_substring(strings, entity, letter)
    return strings


def _letter(entity: re.Match[str]) -> str:
    if not entity[0].startswith("&#"):
        return _ENTITIES.get(entity[0], entity[0])
    digits = entity[0][2:-1]
    return chr(int(digits[1:], 16) if digits.startswith("x") else int(digits))
