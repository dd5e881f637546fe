"""One cell, to and from its XML."""

import re
from collections.abc import Mapping
from functools import lru_cache
from html import unescape
from typing import NamedTuple

from toolscript_guest.tables.excel.addresses import Area, Position
from toolscript_guest.tables.excel.values import CellError, Scalar, escape_controls, escape_xml, scalar_xml

ATTRIBUTE = re.compile(r' ([\w:.-]+)="([^"]*)"')
_FORMULA = re.compile(r"<f\b([^>]*?)(?:/>|>([^<]*)</f>)")
_SAVED = re.compile(r"<v\b[^>]*?(?:/>|>([^<]*)</v>)")
_NONE: dict[str, str] = {}
_INLINE = re.compile(r"<is\b.*</is>", re.DOTALL)


Value = Scalar | None
"""What a cell holds. An error is a `CellError`."""


class Cell(NamedTuple):
    """A cell's XML, taken apart. Its attributes are shared among cells, and never changed."""

    attributes: dict[str, str] = _NONE
    """All but the address: "s" is the style, "t" the type, and "cm" marks a formula that spills."""
    content: str = ""
    """The XML of the value."""
    formula: str | None = None
    formula_attributes: dict[str, str] = _NONE

    @classmethod
    def parse(cls, xml: str) -> "Cell":
        """Read a cell's element, in which the address comes first."""
        opening, _, rest = xml.partition(">")
        attributes = _attributes(opening.split('"', 2)[2])
        content = (attributes.get("t") == "inlineStr" and _INLINE.search(rest)) or _SAVED.search(rest)
        if "<f" in rest and (formula := _FORMULA.search(rest)):
            return cls(
                attributes, content[0] if content else "", unescape(formula[2] or ""), _attributes(formula[1])
            )
        return cls(attributes, content[0] if content else "")

    @classmethod
    def holding(cls, value: Scalar | None, style: int) -> "Cell":
        attributes = {"s": str(style)} if style else {}
        if value is None:
            return cls(attributes)
        kind, content = scalar_xml(value)
        return cls(attributes | _attributes(kind), content)

    def xml(self, address: str) -> str:
        formula = ""
        if self.formula is not None:
            formula = f"<f{attributes_xml(self.formula_attributes)}>{escape_xml(self.formula)}</f>"
        return f'<c r="{address}"{attributes_xml(self.attributes)}>{formula}{self.content}</c>'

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
        return self._replace(formula_attributes=self.formula_attributes | {"ref": str(area)})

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
            attributes |= _attributes(kind)
        return Cell(attributes, content, self.formula, self.formula_attributes)


@lru_cache(1024)
def _attributes(xml: str) -> dict[str, str]:
    return dict(ATTRIBUTE.findall(xml))


def attributes_xml(attributes: Mapping[str, str]) -> str:
    xml = ""
    for key, value in attributes.items():
        xml += f' {key}="{value}"'
    return xml
