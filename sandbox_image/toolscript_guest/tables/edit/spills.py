"""The metadata that tells a formula that spills from an array formula of the older kind."""

import io
from zipfile import ZipFile

import xlsxwriter

from toolscript_guest.tables.xlsx.package import OFFICE_TYPE, Element, parse
from toolscript_guest.tables.xlsx.workbook import Workbook


def spill_marker(book: Workbook) -> str:
    """Return the number by which a cell refers to that metadata, which is added if need be."""
    package = book.package
    if not package.related(book.part, "sheetMetadata"):
        content_type = f"{OFFICE_TYPE}.spreadsheetml.sheetMetadata+xml"
        package.add(book.part, "sheetMetadata", "xl/metadata.xml", content_type, _metadata())
    root = package.tree(package.related(book.part, "sheetMetadata")[0])
    if root.find("{*}cellMetadata") is None:
        _merge(root)
    return "1"


def _merge(root: Element) -> None:
    """Pictures in cells keep their own metadata in the same part."""
    [kind], future, cells = parse(_metadata())
    kinds = root.find("{*}metadataTypes")
    kinds.append(kind)
    kinds.set("count", str(len(kinds)))
    cells.find(".//{*}rc").set("t", str(len(kinds)))
    *_, last = root.iterchildren(
        "{*}metadataTypes", "{*}metadataStrings", "{*}mdxMetadata", "{*}futureMetadata"
    )
    last.addnext(future)
    future.addnext(cells)


def _metadata() -> bytes:
    file = io.BytesIO()
    with xlsxwriter.Workbook(file, {"in_memory": True}) as scratch:
        scratch.add_worksheet().write_dynamic_array_formula("A1", "=0")
    with ZipFile(file) as parts:
        return parts.read("xl/metadata.xml")
