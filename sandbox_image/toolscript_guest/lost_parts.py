"""What an input workbook has lost when it comes back from a library that doesn't keep all its parts."""

import re
from collections import Counter
from dataclasses import dataclass
from pathlib import Path
from zipfile import ZipFile

_PARTS = {
    "macros": r"xl/vbaProject\.bin",
    "controls": r"xl/(ctrlProps|activeX)/[^/]+\.xml",
    "charts": r"xl/(drawings/)?charts/chart[^/]*\.xml",
    "pictures": r"xl/media/.+",
    "pivot tables": r"xl/pivotTables/[^/]+\.xml",
    "slicers": r"xl/(slicers|timelines)/[^/]+\.xml",
    "embedded files": r"xl/embeddings/.+",
    "threaded comments": r"xl/threadedComments/[^/]+\.xml",
    "data connections": r"xl/connections\.xml",
}
_DRAWING = re.compile(r"xl/drawings/[^/]+\.xml")
_SHAPE = re.compile(rb"<(?:\w+:)?(?:sp|cxnSp)[ >]")
_SHEET = re.compile(rb'<(?:\w+:)?sheet [^>]*?\bname="([^"]*)"')
_CREATED = re.compile(rb":created[^>]*>([^<]{19})")
_MOST_BYTES = 8 << 20


@dataclass(frozen=True)
class Inventory:
    """What tells a workbook from others, and how many it has of each part that libraries drop."""

    sheets: frozenset[bytes]
    created: tuple[bytes, ...]
    parts: Counter[str]

    @classmethod
    def of(cls, path: Path) -> "Inventory":
        """Take stock of a file. One that isn't a sound zip has nothing."""
        try:
            with ZipFile(path) as archive:
                return cls._of_archive(archive)
        except Exception:  # A damaged zip fails in many ways, and must still go in or out.
            return cls(frozenset(), (), Counter())

    @classmethod
    def _of_archive(cls, archive: ZipFile) -> "Inventory":
        names = archive.namelist()

        def read(name: str) -> bytes:
            if name not in names:
                return b""
            with archive.open(name) as part:
                return part.read(_MOST_BYTES)

        parts = Counter(
            kind for name in names for kind, pattern in _PARTS.items() if re.fullmatch(pattern, name)
        )
        parts["drawings"] = sum(len(_SHAPE.findall(read(name))) for name in names if _DRAWING.fullmatch(name))
        sheets, created = _SHEET.findall(read("xl/workbook.xml")), _CREATED.findall(read("docProps/core.xml"))
        return cls(frozenset(sheets), tuple(created), +parts)

    def is_source_of(self, other: "Inventory") -> bool:
        """Whether the other seems to be this workbook, saved again. Libraries keep the time of creation."""
        if self.created:
            return self.created == other.created and not self.sheets.isdisjoint(other.sheets)
        return bool(self.sheets) and self.sheets <= other.sheets

    def lost_in(self, other: "Inventory") -> list[str]:
        """Return the kinds of part that the other has fewer of."""
        return list(self.parts - other.parts)
