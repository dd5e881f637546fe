"""What a file really is, and whether it is safe to open."""

import re
import zipfile
from pathlib import Path

from toolscript_guest.tables.errors import TableError

WORKBOOKS = ("xlsx", "xlsb", "xls", "ods")
MOST_UNPACKED = 1024**3
MOST_CELLS = 30_000_000
_ALWAYS_UNPACKED, _MOST_RATIO = 100 * 1024**2, 200

EXTENSIONS = {name: name for name in (*WORKBOOKS, "csv", "json", "parquet")}
EXTENSIONS |= {"xlsm": "xlsx", "xltx": "xlsx", "xltm": "xlsx", "tsv": "csv", "txt": "csv"}
EXTENSIONS |= {"jsonl": "json", "ndjson": "json"}

_MAIN_PARTS = {"xl/workbook.xml": "xlsx", "xl/workbook.bin": "xlsb", "content.xml": "ods"}
_NOT_TABLES = {
    rb"%PDF-": "a PDF",
    rb"\x89PNG|\xff\xd8\xff|GIF8[79]a": "a picture",
    rb"\x1f\x8b|BZh\d1AY|\xfd7zXZ|7z\xbc\xaf|Rar!\x1a|\x28\xb5\x2f\xfd": "a compressed archive",
    rb"SQLite format 3\0": "a SQLite database",
    rb"(?i)\s*<(!doctype html|html|head|meta|body|table|div|style)[\s>]": "an HTML page",
    rb"\s*<\?xml": "an XML document",
}
_JSON_START = re.compile(rb'\s*(\[\s*)?\{\s*"[^"\n]*"\s*:')


def identify(file: Path, stated: str | None) -> str:
    """Return "csv", "json", "parquet" or one of WORKBOOKS. The content must agree with the name."""
    label = (stated or file.suffix).lower().lstrip(".")
    if stated and label not in EXTENSIONS:
        raise TableError(f"format must be one of {', '.join(EXTENSIONS)}.")
    claimed, found = EXTENSIONS.get(label), _content(file)
    if claimed is None or claimed == found:
        return found
    if {claimed, found} == {"csv", "json"} and (stated or claimed == "json"):
        return claimed
    holds = "plain text" if found == "csv" else f"{found} data"
    raise TableError(f'mislabelled: it holds {holds}, not {label}. Pass format="{found}" to read it so.')


def damaged(detail: object) -> TableError:
    return TableError(f"the file is damaged or truncated ({str(detail)[:120]}). Get a fresh copy.")


def encrypted() -> TableError:
    return TableError("the file is encrypted with a password. Save a copy without one.")


def check_cells(rows: int, columns: int) -> None:
    if rows * columns > MOST_CELLS:
        raise TableError(
            f"its cells span {rows:,} rows by {columns:,} columns, past the limit of {MOST_CELLS:,} cells. "
            "Delete stray cells far from the table, or split the file."
        )


def _content(file: Path) -> str:
    with file.open("rb") as stream:
        start = stream.read(2048).removeprefix(b"\xef\xbb\xbf")
    if not start:
        raise TableError("the file is empty. Export it again.")
    if start.startswith((b"PK\x03\x04", b"PK\x05\x06")):
        return _zip_content(file)
    if start.startswith(b"\xd0\xcf\x11\xe0"):
        if "EncryptedPackage".encode("utf-16-le") in file.read_bytes():
            raise encrypted()
        return "xls"
    if start.startswith(b"PAR1\x15"):
        return "parquet"
    for pattern, what in _NOT_TABLES.items():
        if re.match(pattern, start):
            raise TableError(f"mislabelled or not a table: it is {what}. Export the data as xlsx or csv.")
    return "json" if _JSON_START.match(start) else "csv"


def _zip_content(file: Path) -> str:
    try:
        with zipfile.ZipFile(file) as archive:
            parts = archive.infolist()
    except (zipfile.BadZipFile, NotImplementedError, ValueError):
        raise damaged("its zip directory is missing") from None
    if any(part.flag_bits & 1 for part in parts):
        raise encrypted()
    unpacked = sum(part.file_size for part in parts)
    limit = min(MOST_UNPACKED, max(_ALWAYS_UNPACKED, _MOST_RATIO * file.stat().st_size))
    if unpacked > limit:
        raise TableError(
            f"it unpacks to {unpacked >> 20:,} MB, past the limit of {limit >> 20:,} MB for its size. "
            "Export the data as csv."
        )
    for part in parts:
        if kind := _MAIN_PARTS.get(part.filename.replace("\\", "/").lower()):
            return kind
    raise TableError("mislabelled or not a table: it is a zip archive with no workbook. Unpack it first.")
