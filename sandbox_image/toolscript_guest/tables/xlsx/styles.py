"""A workbook's cell styles. A changed look is a new style, since other cells may share the old one."""

import re
from copy import deepcopy
from dataclasses import dataclass, fields, replace
from typing import Any, Literal, Self

from openpyxl.styles.numbers import BUILTIN_FORMATS

from toolscript_guest.tables.errors import TableError
from toolscript_guest.tables.excel.number_formats import BUILT_IN_TIMES, check_number_format, shown_as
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
_BORDER = ("start", "end", "left", "right", "top", "bottom", "diagonal", "vertical", "horizontal")
_CHOICES = {
    "align": ("left", "center", "right", "justify", "general"),
    "valign": ("top", "center", "bottom"),
    "border": (True, False, "thin", "medium", "thick", "double", "dashed", "dotted", "hair"),
}
_LARGEST_FONT, _LONGEST_FONT_NAME = 409, 31
_FIRST_CUSTOM_FORMAT = 164
_BUILT_IN_FORMATS = BUILT_IN_TIMES | BUILTIN_FORMATS


@dataclass(frozen=True, slots=True)
class Look:
    """Changes to a style. None leaves a thing as it is."""

    bold: bool | None = None
    italic: bool | None = None
    color: str | None = None
    fill: str | Literal[False] | None = None
    number_format: str | None = None
    align: str | None = None
    wrap: bool | None = None
    underline: bool | None = None
    size: float | None = None
    font: str | None = None
    valign: str | None = None
    border: str | bool | None = None

    @classmethod
    def checked(cls, changes: dict[str, Any]) -> Self:
        """Make a look from a program's keywords. Raises `TableError` for one that Excel wouldn't load."""
        known = [field.name for field in fields(cls)]
        if unknown := changes.keys() - known:
            raise TableError(f"style has no {min(unknown)!r}. It takes {', '.join(known)}, width and height.")
        look = (
            replace(cls(**changes), valign="center") if changes.get("valign") == "middle" else cls(**changes)
        )
        for color in (look.color, None if look.fill is False else look.fill):
            if color is not None and not (isinstance(color, str) and re.fullmatch("#?[0-9A-Fa-f]{6}", color)):
                raise TableError(f'{color!r} is not a colour. Give one like "#FFEB9C".')
        for name, choices in _CHOICES.items():
            if getattr(look, name) not in (None, *choices):
                raise TableError(f"{name} must be one of {', '.join(map(repr, choices))}.")
        if look.size is not None and not (
            type(look.size) in (int, float) and 1 <= look.size <= _LARGEST_FONT
        ):
            raise TableError(f"size is a number of points, from 1 to {_LARGEST_FONT}.")
        is_name = isinstance(look.font, str) and look.font.isprintable()
        if look.font is not None and not (is_name and 0 < len(look.font) <= _LONGEST_FONT_NAME):
            raise TableError(f'font is a name of up to {_LONGEST_FONT_NAME} characters, such as "Arial".')
        if look.number_format is not None:
            check_number_format(look.number_format)
        return look

    @property
    def changes_font(self) -> bool:
        return any(
            each is not None
            for each in (self.bold, self.italic, self.underline, self.color, self.size, self.font)
        )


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
        if look.changes_font:
            font = _with_font(deepcopy(self._item("fonts", int(entry.get("fontId", 0)))), look)
            entry.attrib.update({"fontId": str(self._add("fonts", font)), "applyFont": "1"})
        if look.fill is not None:
            fill = self._add("fills", _add_fill(self._section("fills"), look.fill)) if look.fill else 0
            entry.attrib.update({"fillId": str(fill), "applyFill": "1"})
        if look.border is not None:
            border = _with_border(deepcopy(self._item("borders", int(entry.get("borderId", 0)))), look.border)
            entry.attrib.update({"borderId": str(self._add("borders", border)), "applyBorder": "1"})
        wrap = None if look.wrap is None else f"{bool(look.wrap):d}"
        for name, value in (("horizontal", look.align), ("vertical", look.valign), ("wrapText", wrap)):
            if value is not None:
                child_of(entry, "alignment", ("alignment", "protection", "extLst")).set(name, value)
                entry.set("applyAlignment", "1")
        return entry

    def add_differential(self, look: Look) -> int:
        """Add the style of a conditional format, and return its number.

        Raises:
            TableError: The look is empty, or has something that a rule can't change.
        """
        if look == Look() or any((look.size, look.font, look.align, look.valign, look.wrap)):
            raise TableError(
                "A rule sets some of bold, italic, underline, color, fill, border and number_format."
            )
        entry = add_child(self._section("dxfs"), "dxf")
        if look.changes_font:
            _with_font(add_child(entry, "font"), look)
        if (code := look.number_format) is not None:
            add_child(entry, "numFmt", numFmtId=self._format_id(code), formatCode=code)
        if look.fill:  # In a rule, Excel paints a solid fill with the background colour.
            add_child(_add_fill(entry, look.fill)[0], "bgColor", rgb=_argb(look.fill))
        if look.border is not None:
            _with_border(add_child(entry, "border"), look.border)
        return self._add("dxfs", entry)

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


def _with_font(font: Element, look: Look) -> Element:
    changes: dict[str, Any] = {"b": look.bold, "i": look.italic, "u": look.underline}
    changes |= {"sz": look.size, "color": look.color, "name": look.font}
    if look.font is not None:  # A theme's font would win over the name.
        changes |= dict.fromkeys(("scheme", "family", "charset"), False)
    for tag, wanted in changes.items():
        if wanted is not None:
            remove(child_of(font, tag))
        if wanted and tag == "color":
            add_child(font, tag, _FONT, rgb=_argb(wanted))
        elif wanted:
            add_child(font, tag, _FONT, **({"val": wanted} if tag in ("sz", "name") else {}))
    return font


def _add_fill(parent: Element, color: str) -> Element:
    fill = add_child(parent, "fill")
    add_child(add_child(fill, "patternFill", patternType="solid"), "fgColor", rgb=_argb(color))
    return fill


def _with_border(border: Element, line: str | bool) -> Element:
    for tag in ("left", "right", "top", "bottom"):
        side = child_of(border, tag, _BORDER)
        side.clear()
        if line:
            side.set("style", line if isinstance(line, str) else "thin")
            add_child(side, "color", auto=1)
    return border


def _argb(color: str) -> str:
    return "FF" + color.lstrip("#").upper()
