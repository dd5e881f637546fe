"""One cell, to and from its XML."""

import re
from dataclasses import dataclass, field, replace
from html import unescape

from toolscript_guest.tables.excel.addresses import Area, Position, column_letters
from toolscript_guest.tables.excel.values import CellError, Scalar, escape_controls, escape_xml, scalar_xml

ROW = "\0"
"""Stands for the row's number in a cell's XML, so that moving a row rewrites nothing. XML never holds it."""

ATTRIBUTE = re.compile(r' ([\w:.-]+)="([^"]*)"')
_FORMULA = re.compile(r"<f\b([^>]*?)(?:/>|>([^<]*)</f>)")
_SAVED = re.compile(r"<v\b[^>]*?(?:/>|>([^<]*)</v>)")
_INLINE = re.compile(r"<is\b.*</is>", re.DOTALL)


Value = Scalar | None
"""What a cell holds. An error is a `CellError`."""


@dataclass(frozen=True, slots=True)
class Cell:
    attributes: dict[str, str] = field(default_factory=dict)
    """All but the address: "s" is the style, "t" the type, and "cm" marks a formula that spills."""
    content: str = ""
    """The XML of the value."""
    formula: str | None = None
    formula_attributes: dict[str, str] = field(default_factory=dict)

    @classmethod
    def parse(cls, xml: str) -> "Cell":
        opening, _, rest = xml.partition(">")
        attributes = dict(ATTRIBUTE.findall(opening)[1:])
        content = (attributes.get("t") == "inlineStr" and _INLINE.search(rest)) or _SAVED.search(rest)
        if formula := _FORMULA.search(rest):
            details = dict(ATTRIBUTE.findall(formula[1]))
            return cls(attributes, content[0] if content else "", unescape(formula[2] or ""), details)
        return cls(attributes, content[0] if content else "")

    @classmethod
    def holding(cls, value: Scalar | None, style: int) -> "Cell":
        attributes = {"s": str(style)} if style else {}
        if value is None:
            return cls(attributes)
        kind, content = scalar_xml(value)
        return cls(attributes | dict(ATTRIBUTE.findall(kind)), content)

    def xml(self, column: int) -> str:
        formula = ""
        if self.formula is not None:
            formula = f"<f{_join(self.formula_attributes)}>{escape_xml(self.formula)}</f>"
        return f'<c r="{column_letters(column)}{ROW}"{_join(self.attributes)}>{formula}{self.content}</c>'

    @property
    def style(self) -> int:
        return int(self.attributes.get("s", 0))

    @property
    def saved(self) -> str | None:
        """The value as the file spells it, or None if there is none."""
        if not (match := _SAVED.match(self.content)):
            return self.content or None
        return unescape(match[1] or "") or ("" if self.attributes.get("t") == "str" else None)

    @property
    def has_value(self) -> bool:
        return bool(self.content) and self.saved is not None

    @property
    def is_blank(self) -> bool:
        return self.formula is None and not self.has_value

    @property
    def array(self) -> Area | None:
        """The cells that this one's array formula or what-if table fills."""
        details = self.formula_attributes
        return (
            Area.of(details["ref"])
            if details.get("t") in ("array", "dataTable") and "ref" in details
            else None
        )

    @property
    def spills(self) -> bool:
        return "cm" in self.attributes and self.array is not None

    def area(self, position: Position) -> Area:
        """Return the cells that this one's formula fills, given its own."""
        return self.array or Area(*position, *position)

    def with_style(self, style: int) -> "Cell":
        return Cell(self.attributes | {"s": str(style)}, self.content, self.formula, self.formula_attributes)

    def with_array(self, area: Area) -> "Cell":
        return replace(self, formula_attributes=self.formula_attributes | {"ref": str(area)})

    def with_result(self, value: Value) -> "Cell":
        """Return this cell with a formula's result, or with no saved value for None."""
        attributes = {key: text for key, text in self.attributes.items() if key not in ("t", "vm")}
        if value is None:
            content = ""
        elif isinstance(value, CellError):
            attributes["t"], content = "e", f"<v>{value}</v>"
        elif isinstance(value, str):
            attributes["t"], content = "str", f"<v>{escape_xml(escape_controls(value))}</v>"
        else:
            kind, content = scalar_xml(value)
            attributes |= dict(ATTRIBUTE.findall(kind))
        return Cell(attributes, content, self.formula, self.formula_attributes)


def _join(attributes: dict[str, str]) -> str:
    return "".join([f' {key}="{value}"' for key, value in attributes.items()])
