"""What a file really is, whether it is safe to open, and its bytes or its text."""

import codecs
import gzip
import io
import re
import zipfile
import zlib
from collections.abc import Iterator
from contextlib import contextmanager
from dataclasses import dataclass
from pathlib import Path, PurePosixPath
from typing import IO

import chardet

from toolscript_guest.tables.errors import TableError, damaged
from toolscript_guest.tables.read.wording import some

MOST_UNPACKED = 1024**3
_ALWAYS_UNPACKED, _MOST_RATIO = 100 * 1024**2, 200

EXTENSIONS = {kind: kind for kind in ("csv", "xlsx", "xlsb", "xls", "ods", "xml", "json", "parquet", "html")}
EXTENSIONS |= {"docx": "docx", "pdf": "pdf", "htm": "html", "mht": "html", "jsonl": "json", "ndjson": "json"}
EXTENSIONS |= {"xlsm": "xlsx", "xltx": "xlsx", "xltm": "xlsx", "tsv": "csv", "txt": "csv", "prn": "csv"}
"""The kind of file that each extension stands for. "xml" is SpreadsheetML 2003."""
ARCHIVES = ("gz", "zip")

_SIGNATURES = {
    "zip": rb"PK\x03\x04|PK\x05\x06",
    "gz": rb"\x1f\x8b",
    "xls": rb"\xd0\xcf\x11\xe0",
    "parquet": rb"PAR1\x15",
    "pdf": rb"\s*%PDF-",
    "xml": rb"(?s)\s*<.*?(?<=<|:)Workbook\s[^>]*urn:schemas-microsoft-com:office:spreadsheet",
    "html": rb"(?is)MIME-Version:.*text/html|"
    rb"\s*(?><[?!].*?>\s*)*<(html|head|meta|body|table|div|style|title|link|center|h\d|p|br)[\s/>]",
    "json": rb'\s*(\[\s*)?\{\s*"[^"\n]*"\s*:',
}
_MAIN_PARTS = {"xl/workbook.xml": "xlsx", "xl/workbook.bin": "xlsb", "content.xml": "ods"}
_MAIN_PARTS |= {"word/document.xml": "docx"}
_NOT_TABLES = {
    rb"\x89PNG|\xff\xd8\xff|GIF8[79]a": "a picture",
    rb"BZh\d1AY|\xfd7zXZ|7z\xbc\xaf|Rar!\x1a|\x28\xb5\x2f\xfd": "an archive other than zip or gz",
    rb"SQLite format 3\0": "a SQLite database",
    rb"\s*<\?xml": "an XML document",
}
_UNPACKING_ERRORS = (zipfile.BadZipFile, gzip.BadGzipFile, zlib.error, EOFError, NotImplementedError)
_PASSWORD_ERROR = re.compile(r"PasswordError|PDFPassword|PDFEncryption|Workbook is encrypted")
"""What calamine, pdfminer and xlrd raise for an encrypted file."""
_ENCRYPTED = "the file is encrypted with a password. Save a copy without one."
_UNICODE = ("ascii", "utf-8", "utf-8-sig", "utf-16", "utf-16-le", "utf-16-be", "utf-32")
_LEGACY = (*(f"cp{page}" for page in (874, 932, 949, *range(1250, 1259))), "gb18030", "big5hkscs")
_TWO_ROWS = re.compile(rb"(?s)[,;\t|].*[\r\n].*[,;\t|]")
_LEAD_BYTES, _SAMPLE_BYTES = 128, 1 << 14
_NOT_LETTER = re.compile(rb"[!-?\x1a](?<![\x80-\xff].)")


@dataclass(frozen=True)
class Source:
    """An open file, or the file inside an archive."""

    stream: IO[bytes]
    kind: str
    """One of the values of EXTENSIONS."""
    is_chosen_member: bool = False
    """Whether the caller's `sheet` has been used to pick it from an archive."""
    calculates: bool = True
    """Whether formulas with no saved value are calculated."""
    most_bytes: int | None = None
    """If given, a longer text or xlsx sheet is read only this far."""

    @property
    def size(self) -> int:
        """In bytes, unpacked."""
        return self.stream.seek(0, io.SEEK_END)

    @property
    def share_read(self) -> float:
        """How much of a text `utf8` returns, from 0 to 1."""
        return min((self.most_bytes or self.size) / self.size, 1)

    def read(self) -> bytes:
        """Return all the bytes."""
        self.stream.seek(0)
        return self.stream.read()

    def utf8(self, encoding: str | None, notes: list[str]) -> bytes:
        """Return the text as UTF-8 with no byte order mark. The encoding is detected unless it is given."""
        self.stream.seek(0)
        data = self.stream.read(self.most_bytes or -1)
        is_cut = bool(self.stream.read(1))
        encoding = encoding or _detect(data, self.kind == "html", notes)
        if encoding not in ("ascii", "utf-8", "utf-8-sig"):  # Whoever parses UTF-8 checks it.
            data = decoded(data, encoding, "ignore" if is_cut else "strict").encode()
        if is_cut:
            data = data[: max(data.rfind(b"\n"), data.rfind(b"\r")) + 1]
        return data.removeprefix(codecs.BOM_UTF8)


@contextmanager
def open_source(file: Path, member: str | int | None = None, stated: str | None = None) -> Iterator[Source]:
    """Open a file, or the table inside it if it is an archive.

    `member` picks from a zip archive of several files, and `stated` is a format that overrides the content.
    """
    if stated and stated.lower().lstrip(".") not in EXTENSIONS:
        raise TableError(f"format must be one of {', '.join(EXTENSIONS)}.")
    with file.open("rb") as opened:
        stream: IO[bytes] = opened
        name, size, kind, is_chosen = file.name, file.stat().st_size, _kind(stream), False
        if kind == "gz":
            name, stream = name.removesuffix(".gz"), _unpacked(gzip.GzipFile(fileobj=opened), size)
        elif kind == "zip":
            with damage_explained(), zipfile.ZipFile(opened) as archive:
                name, is_chosen = _pick_member(archive, member)
                stream = _unpacked(archive.open(name), size)
        if kind in ARCHIVES and (kind := _kind(stream)) in ARCHIVES:
            raise TableError("it is an archive inside an archive. Unpack it first.")
        claimed = EXTENSIONS.get((stated or PurePosixPath(name).suffix).lower().lstrip("."))
        # Text has no signature, so here the name decides. Web applications export text under the name .xls.
        if claimed in ("csv", "json", "html") and (kind == "csv" or (stated and kind in ("json", "html"))):
            kind = claimed
        elif kind == "csv" and claimed not in (None, "xls") and not _TWO_ROWS.search(stream.read(2048)):
            raise TableError(f'mislabelled: it holds no {claimed} data. If it is text, pass format="csv".')
        yield Source(stream, kind, is_chosen)


def identify(file: Path) -> str:
    """Return what a file holds: one of ARCHIVES, or of the values of EXTENSIONS.

    Raises `TableError` if it is empty, encrypted, plainly no table, or unpacks past the limit.
    """
    with file.open("rb") as stream:
        return _kind(stream)


def _kind(stream: IO[bytes]) -> str:
    stream.seek(0)
    start = stream.read(4096).removeprefix(codecs.BOM_UTF8)
    stream.seek(0)
    if not start:
        raise TableError("the file is empty. Export it again.")
    if start.startswith((codecs.BOM_UTF16_LE, codecs.BOM_UTF16_BE)):
        start = start.decode("utf-16", "ignore").encode()
    kind = next((kind for kind, pattern in _SIGNATURES.items() if re.match(pattern, start)), None)
    if kind == "xls" and "EncryptedPackage".encode("utf-16-le") in stream.read():
        raise TableError(_ENCRYPTED)
    for pattern, what in _NOT_TABLES.items():
        if kind is None and re.match(pattern, start):
            raise TableError(f"mislabelled or not a table: it is {what}. Export the data as xlsx or csv.")
    return _zip_kind(stream) if kind == "zip" else kind or "csv"


def decoded(data: bytes, encoding: str = "utf-8", errors: str = "strict") -> str:
    """Return bytes as text. Raises `TableError` if they aren't text in that encoding, or there is no such one."""
    try:
        return data.decode(encoding, errors)
    except LookupError:
        raise TableError(f'there is no encoding {encoding!r}. Pass one such as "cp1251".') from None
    except UnicodeError:
        cause = f"the file is truncated, or not all of it is {encoding} text"
        raise TableError(f"{cause}. Pass encoding=.") from None


@contextmanager
def damage_explained(*kinds: type[BaseException]) -> Iterator[None]:
    """Turn what unpacking raises on a damaged or encrypted file, and any of `kinds`, into a `TableError`."""
    try:
        yield
    except (TableError, MemoryError):
        raise
    except _UNPACKING_ERRORS + kinds as error:
        if _PASSWORD_ERROR.search(repr(error)):
            raise TableError(_ENCRYPTED) from None
        raise damaged(str(error) or type(error).__name__) from None


def _detect(data: bytes, is_markup: bool, notes: list[str]) -> str:
    """chardet's models are of prose, so it is shown the words, from where they stop being plain ASCII.

    Markup is shown as it is, since it may declare its encoding.
    """
    first = None if data.isascii() else re.search(rb"[\x80-\xff]", data)
    start = first.start() // _LEAD_BYTES * _LEAD_BYTES if first else 0
    sample = data if is_markup else _NOT_LETTER.sub(b" ", data[start : start + _SAMPLE_BYTES + 1])
    most = len(data) if is_markup else _SAMPLE_BYTES
    found = chardet.detect(sample, max_bytes=most, include_encodings=_UNICODE + _LEGACY, compat_names=False)
    if (encoding := found["encoding"]) is None:
        raise TableError("mislabelled or damaged: it holds binary data. If it is text, pass encoding=.")
    if encoding not in _UNICODE:
        notes.append(f"Not Unicode: read as {encoding}. If letters look wrong, pass another encoding=.")
    return encoding


def _zip_kind(stream: IO[bytes]) -> str:
    with damage_explained(ValueError), zipfile.ZipFile(stream) as archive:
        parts = archive.infolist()
    if any(part.flag_bits & 1 for part in parts):
        raise TableError(_ENCRYPTED)
    _check_unpacked(sum(part.file_size for part in parts), stream.seek(0, io.SEEK_END))
    names = {part.filename.replace("\\", "/").lower() for part in parts}
    return next((kind for name, kind in _MAIN_PARTS.items() if name in names), "zip")


def _unpacked(packed: gzip.GzipFile | IO[bytes], packed_size: int) -> IO[bytes]:
    stream = io.BytesIO()
    with damage_explained(), packed:
        while block := packed.read(1 << 20):
            _check_unpacked(stream.tell() + stream.write(block), packed_size, "over ")
    return stream


def _check_unpacked(size: int, packed_size: int, qualifier: str = "") -> None:
    if size > (limit := min(MOST_UNPACKED, max(_ALWAYS_UNPACKED, _MOST_RATIO * packed_size))):
        raise TableError(
            f"it unpacks to {qualifier}{size >> 20:,} MB, past the limit of {limit >> 20:,} MB for its size. "
            "Give the data as a plain csv file."
        )


def _pick_member(archive: zipfile.ZipFile, wanted: str | int | None) -> tuple[str, bool]:
    """The name of the file to read, and whether `wanted` picked it."""
    files = [name for name in archive.namelist() if not re.search(r"/$|(^|/)(\.[^./]|__MACOSX/)", name)]
    tables = [name for name in files if PurePosixPath(name).suffix.lower().lstrip(".") in EXTENSIONS]
    tables = [name for name in tables if not re.search(r"(?i)(^|/)(read ?me|licen[cs]e)\.", name)] or files
    named = [name for name in files if wanted in (name, PurePosixPath(name).name, PurePosixPath(name).stem)]
    if len(named) == 1 and (len(tables) > 1 or wanted != PurePosixPath(named[0]).stem):
        return named[0], True
    if len(tables) == 1:
        return tables[0], False
    if isinstance(wanted, int) and -len(tables) <= wanted < len(tables):
        return tables[wanted], True
    if not tables:
        raise TableError("there is no data: the archive is empty.")
    raise TableError(f"the archive holds several files. Pass one as sheet=: {some(tables, most=30)}.")
