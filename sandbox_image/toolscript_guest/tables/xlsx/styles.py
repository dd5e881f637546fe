"""A workbook's cell styles. A changed look is a new style, since other cells may share the old one."""

import re
from copy import deepcopy
from dataclasses import dataclass

from openpyxl.styles.numbers import BUILTIN_FORMATS

from toolscript_guest.tables.errors import TableError
from toolscript_guest.tables.excel.number_formats import BUILT_IN_TIMES, shown_as
from toolscript_guest.tables.xlsx.package import OFFICE_TYPE, Element, Package, add_child, child_of, remove

_SECTIONS = (
    "numFmts",
    "fonts",
    "fills",
    "borders",
    "cellStyleXfs",
    "cellXfs",
    "cellStyles",
    "dxfs",
    "tableStyles",
    "colors",
    "extLst",
)
_FONT = (
    "b",
    "i",
    "strike",
    "condense",
    "extend",
    "outline",
    "shadow",
    "u",
    "vertAlign",
    "sz",
    "color",
    "name",
    "family",
    "charset",
    "scheme",
)
_LEAST = {
    "fonts": ["font"],
    "fills": ["fill", "fill"],  # Excel reserves the first two.
    "borders": ["border"],
    "cellXfs": ["xf"],
}
_FIRST_CUSTOM_FORMAT = 164
_BUILT_IN_FORMATS = BUILT_IN_TIMES | BUILTIN_FORMATS


@dataclass(frozen=True, slots=True)
class Look:
    """Changes to a style. None leaves a thing as it is."""

    bold: bool | None = None
    italic: bool | None = None
    color: str | None = None
    fill: str | None = None
    number_format: str | None = None
    align: str | None = None
    wrap: bool | None = None

    def __post_init__(self) -> None:
        for color in (self.color, self.fill):
            if color is not None and not re.fullmatch(r"#?[0-9A-Fa-f]{6}", str(color)):
                raise TableError(f'{color!r} is not a colour. Give one like "#FFEB9C".')
        if self.align not in (None, "general", "left", "center", "right"):
            raise TableError('align must be "left", "center" or "right".')


class Styles:
    """The styles of a workbook's cells, each known by its number."""

    def __init__(self, package: Package, workbook_part: str) -> None:
        if not package.related(workbook_part, "styles"):
            empty = f'<styleSheet xmlns="{package.tree(workbook_part).tag[1:].partition("}")[0]}"/>'
            content_type = f"{OFFICE_TYPE}.spreadsheetml.styles+xml"
            package.add(workbook_part, "styles", "xl/styles.xml", content_type, empty.encode())
        self._root = package.tree(package.related(workbook_part, "styles")[0])
        self._changed: dict[tuple[int, Look], int] = {}
        self._formats: dict[int, str] = {}

    def number_format(self, style: int) -> str:
        if style not in self._formats:
            number = self._item("cellXfs", style).get("numFmtId", "0")
            custom = self._root.find(f"{{*}}numFmts/{{*}}numFmt[@numFmtId='{int(number)}']")
            known = _BUILT_IN_FORMATS.get(int(number), "General")
            self._formats[style] = known if custom is None else custom.get("formatCode")
        return self._formats[style]

    def shows_date(self, style: int) -> bool:
        return style != 0 and shown_as(self.number_format(style)) != "number"

    def changed(self, style: int, look: Look) -> int:
        """Return the number of a style like `style`, but with `look`."""
        if (style, look) not in self._changed:
            self._changed[style, look] = self._add("cellXfs", self._restyled(style, look))
        return self._changed[style, look]

    def _restyled(self, style: int, look: Look) -> Element:
        entry = deepcopy(self._item("cellXfs", style))
        if look.number_format is not None:
            entry.attrib.update({"numFmtId": self._format_id(look.number_format), "applyNumberFormat": "1"})
        if (look.bold, look.italic, look.color) != (None, None, None):
            entry.attrib.update(
                {"fontId": str(self._font(int(entry.get("fontId", 0)), look)), "applyFont": "1"}
            )
        if look.fill is not None:
            entry.attrib.update({"fillId": str(self._fill(look.fill)), "applyFill": "1"})
        wrap = None if look.wrap is None else str(int(look.wrap))
        for name, value in (("horizontal", look.align), ("wrapText", wrap)):
            if value is not None:
                child_of(entry, "alignment", ("alignment", "protection", "extLst")).set(name, value)
                entry.set("applyAlignment", "1")
        return entry

    def _font(self, number: int, look: Look) -> int:
        font = deepcopy(self._item("fonts", number))
        for tag, wanted in (("b", look.bold), ("i", look.italic), ("color", look.color)):
            if wanted is not None:
                remove(child_of(font, tag))
            if wanted:
                add_child(font, tag, _FONT, **({"rgb": _argb(str(wanted))} if tag == "color" else {}))
        return self._add("fonts", font)

    def _fill(self, color: str) -> int:
        fill = add_child(self._section("fills"), "fill")
        add_child(add_child(fill, "patternFill", patternType="solid"), "fgColor", rgb=_argb(color))
        return self._add("fills", fill)

    def _format_id(self, code: str) -> str:
        formats = self._section("numFmts")
        ids = {entry.get("formatCode"): int(entry.get("numFmtId")) for entry in formats}
        if code not in ids:
            ids[code] = max([_FIRST_CUSTOM_FORMAT - 1, *ids.values(), *self._conditional_format_ids()]) + 1
            self._add("numFmts", add_child(formats, "numFmt", numFmtId=ids[code], formatCode=code))
        return str(ids[code])

    def _conditional_format_ids(self) -> list[int]:
        return [int(entry.get("numFmtId")) for entry in self._root.iterfind("{*}dxfs//{*}numFmt")]

    def _section(self, name: str) -> Element:
        section = child_of(self._root, name, _SECTIONS)
        for tag in _LEAST.get(name, [])[len(section) :]:
            add_child(section, tag)
        return section

    def _item(self, name: str, number: int) -> Element:
        section = self._section(name)
        return section[number if number < len(section) else 0]

    def _add(self, name: str, entry: Element) -> int:
        section = self._section(name)
        section.append(entry)
        section.set("count", str(len(section)))
        return len(section) - 1


def _argb(color: str) -> str:
    return "FF" + color.lstrip("#").upper()
