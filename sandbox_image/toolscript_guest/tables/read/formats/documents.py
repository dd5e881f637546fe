"""The tables of documents: HTML pages, Word documents and PDFs that have a text layer."""

import email
import io
import re
from collections import Counter
from dataclasses import dataclass, replace
from functools import cached_property
from importlib import import_module
from itertools import groupby, pairwise, zip_longest
from statistics import median
from typing import Any, Self

import lxml.html

from toolscript_guest.notes import SeriousNote
from toolscript_guest.tables.errors import TableError
from toolscript_guest.tables.excel.addresses import MAX_COLUMNS, Area, Position
from toolscript_guest.tables.read.formats.aligned import RULE, Line, Word, cell_grid, to_cells, to_phrases
from toolscript_guest.tables.read.grid import Grid, Row, kind_of, usual_kinds
from toolscript_guest.tables.read.header import is_naming
from toolscript_guest.tables.read.overrides import Overrides
from toolscript_guest.tables.read.sheet import Sheet
from toolscript_guest.tables.read.source import Source, damage_explained
from toolscript_guest.tables.read.wording import rows_named, some
from toolscript_guest.tables.text.numbers import raised
from toolscript_guest.tables.text.vocabulary import any_word
from toolscript_guest.tables.xlsx.package import tag_of

_BREAK = "\u2028"
"""Unicode's line separator. A newline in HTML is only a space."""
_MOST_PAGES = 1000
_FIRST_PAGES = 5
"""All that is read of a source with `most_bytes`."""
_PAGE_NUMBER = re.compile(rf"(?i)\b{any_word('page')}:? *\d+")
_BARE_NUMBER = re.compile(r"\W*\d+(?: ?(?:/|of) ?\d+)?\W*")
_MARGIN_LINES = 3

_Rows = list[dict[int, str]]
_Place = tuple[int, float]
"""A page's number, and a distance from its top."""


def _import_extra(module: str, what: str) -> Any:
    """Import a library of the `documents` extra. Raises `TableError` if it isn't installed."""
    try:
        return import_module(module)
    except ImportError:
        raise TableError(f'reading {what} needs an extra: pip install "toolscript[documents]".') from None


def html_tables(source: Source, overrides: Overrides) -> list[Sheet]:
    """Return the tables of a page, apart from those that are empty or only lay out other tables."""
    notes: list[str] = []
    parser = lxml.html.HTMLParser(encoding="utf-8", huge_tree=True, remove_comments=True)
    if source.read().startswith(b"MIME-Version:"):  # A page saved with its pictures, as one file.
        parts = email.message_from_bytes(source.read()).walk()
        pages: Any = (p.get_payload(decode=True) for p in parts if p.get_content_type() == "text/html")
        source = replace(source, stream=io.BytesIO(b"".join(pages).replace(b"</html>", b"") + b"</html>"))
    data = source.utf8(overrides.encoding, notes)
    with damage_explained(lxml.etree.LxmlError):
        page = lxml.html.document_fromstring(data, parser)
    is_open = len(re.findall(rb"(?i)</table\s*>", data)) < len(page.findall(".//table"))
    if is_open and not re.search(rb"(?i)</(body|html)\s*>", data):
        raise TableError("the file looks truncated: an HTML table never ends. Get a fresh copy.")
    _as_shown(page)
    sheets = []
    for table in page.iter("table"):
        rows = table.xpath("(. | thead | tbody | form | tbody/form)/tr") + table.xpath("tfoot/tr")
        if len(rows) > 2 * len(table.findall(".//table")):
            around = table.xpath("caption | preceding-sibling::*[position() < 4] | following-sibling::*[1]")
            captions = [_tidied(each.text_content()) for each in around if each.tag != "table"]
            sheets.append(_html_sheet(rows, notes, captions))
    return [sheet for sheet in sheets if len(sheet.grid)]


def _as_shown(page: Any) -> None:
    """Change a page so that a cell's text doesn't join digits that a browser hides or shows apart."""
    lxml.etree.strip_elements(page, "script", "style", with_tail=False)
    # With "//td//span", libxml2's time would grow with the square of the number of cells.
    for element in page.xpath("descendant::span[@style or @hidden][ancestor::td or ancestor::th]"):
        if "hidden" in element.attrib or re.search(r"(?i)display: *none", element.get("style")):
            element.drop_tree()  # Such as a key for sorting.
    for element in list(page.iter("sup")):
        element.text, element[:] = raised(element.text_content()), []
    for element in page.iter("br", "p", "div", "li", "td", "th", "del", "s", "strike"):
        element.text, element.tail = _BREAK + (element.text or ""), _BREAK + (element.tail or "")


def _html_sheet(rows: list[Any], notes: list[str], captions: list[str]) -> Sheet:
    values, merges = dict[Position, str](), list[Area]()
    taken_until: dict[int, int] = {}
    """By column, the last row of a cell that spans down from above."""
    for number, row in enumerate(rows, 1):
        at = 1
        for cell in row.iterchildren("td", "th"):
            while taken_until.get(at, 0) >= number:
                at += 1
            spans = (cell.get(name, "").strip() for name in ("colspan", "rowspan"))
            width, height = (max(int(span[:7]), 1) if span.isdecimal() else 1 for span in spans)
            values[number, at], width = _tidied(cell.text_content()), min(width, MAX_COLUMNS)
            if height > 1:
                merges.append(Area(number, at, number + height - 1, at + width - 1))
                taken_until |= dict.fromkeys(range(at, at + width), number + height - 1)
            at += width
    return Sheet(Grid.of(values), notes, merges, captions=captions)


def docx_tables(source: Source) -> list[Sheet]:
    """Return the tables of a Word document, as they are with all tracked changes accepted."""
    docx = _import_extra("docx", "a Word document")
    with damage_explained(KeyError, ValueError, lxml.etree.LxmlError):
        body = docx.Document(source.stream).element.body
    sheets = []
    for table in body.xpath(".//w:tbl"):
        around = table.xpath("preceding-sibling::w:p[position() < 4] | following-sibling::w:p[1]")
        rows = table.xpath("(w:tr | w:sdt/w:sdtContent/w:tr)[not(w:trPr/w:del)]")
        if len(rows) > 2 * len(table.xpath(".//w:tbl")):
            sheets.append(_docx_sheet(rows, [*map(_docx_text, around)]))
    return [sheet for sheet in sheets if len(sheet.grid)]


def _docx_sheet(rows: list[Any], captions: list[str]) -> Sheet:
    """Word repeats a cell that is merged down in each of its rows."""
    values, tops, merges = dict[Position, str](), dict[int, int](), dict[Position, Area]()
    for number, row in enumerate(rows, 1):
        at = 1 + min(row.grid_before, MAX_COLUMNS)
        for cell in row.xpath("w:tc | w:sdt/w:sdtContent/w:tc"):
            if cell.vMerge == "continue" and at in tops:
                merges[tops[at], at] = Area(tops[at], at, number, at)
            else:
                tops[at], values[number, at] = number, _docx_text(cell)
            at += min(cell.grid_span, MAX_COLUMNS)
    return Sheet(Grid.of(values), merges=sorted(merges.values()), captions=captions)


def _docx_text(element: Any) -> str:
    """python-docx's own `text` leaves out tracked insertions and content controls."""
    parts = element.iter("{*}t", "{*}p", "{*}br", "{*}tab", "{*}noBreakHyphen")
    return _tidied("".join(map(_docx_part, parts)))


def _docx_part(part: Any) -> str:
    if tag_of(part) != "t":
        return "-" if tag_of(part) == "noBreakHyphen" else _BREAK
    alignment = part.getparent().find("{*}rPr/{*}vertAlign")
    is_raised = alignment is not None and "superscript" in alignment.values()
    return raised(part.text or "") if is_raised else part.text or ""


def _tidied(text: str) -> str:
    """With single spaces. Lines are joined, unless 4 above 500 would become the number 4 500."""
    lines = filter(None, (" ".join(line.split()) for line in text.split(_BREAK)))
    return re.sub(r"(?<!\d)\n|\n(?!\d{3}(?!\d))", " ", "\n".join(lines))


@dataclass(frozen=True)
class _TextLine:
    page: int
    top: float
    height: float
    phrases: Line
    is_ruled: bool
    """Whether it is inside a ruled table."""

    @cached_property
    def row(self) -> Row:
        return Row.of(0, enumerate(" ".join(word.text for word in phrase) for phrase in self.phrases))

    @cached_property
    def text(self) -> str:
        return " ".join(self.row.cells.values())

    @property
    def is_record(self) -> bool:
        return len(self.row) > 1 and not {"number", "date"}.isdisjoint(self.row.kinds.values())

    def follows(self, above: Self) -> bool:
        return 0 < self.top - above.top < 2.2 * self.height


def pdf_tables(source: Source) -> list[Sheet]:
    """Return a PDF's tables, joined across pages, in the order in which they start.

    A table whose cells all have rules is read by them, and any other by how its words line up.
    Raises `TableError` if it is a scan.
    """
    pdfplumber = _import_extra("pdfplumber", "a PDF")
    lines, ruled, scans = list[_TextLine](), dict[_Place, list[list[str]]](), list[int]()
    with damage_explained(Exception), pdfplumber.open(source.stream) as pdf:  # It raises any kind.
        if len(pdf.pages) > _MOST_PAGES:
            raise TableError(f"it has {len(pdf.pages):,} pages, past the limit of {_MOST_PAGES:,}. Split it.")
        pages = pdf.pages[: _FIRST_PAGES if source.most_bytes else None]
        share_read = len(pages) / max(len(pdf.pages), 1)
        for page in pages:
            _raise_superscripts(page.chars)
            boxes = _ruled_tables(page)
            ruled |= {(page.page_number, box[1]): rows for box, rows in boxes.items()}
            found = _text_lines(pdfplumber, page, list(boxes))
            if len(found) < _MARGIN_LINES and any(each["height"] > page.height / 2 for each in page.images):
                scans.append(page.page_number)
            lines += found
            page.close()
    if not lines or len(scans) == len(pages):
        raise TableError("it has no text layer, so it may be a scan. Run OCR on it, or ask for xlsx or csv.")
    around = [line.text for line in lines if not line.is_ruled and len(line.row) == 1]
    lines = _without_margins(lines)
    # If records lie outside the rules, those only box a header or shade some rows.
    widest = max((len(rows[0]) for rows in ruled.values()), default=0)
    outside = [line for line in lines if not line.is_ruled]
    if sum(line.is_record and len(line.row) >= widest - (widest > 3) for line in outside) > 1:
        ruled = {}
    tables = {place: (rows, list[str]()) for place, rows in _joined(ruled).items()}
    tables |= _aligned_tables(outside if ruled else lines, needs_header=bool(ruled))
    missed = [SeriousNote(f"Page {some(scans, str)} is a scan with no text layer, and was NOT read.")]
    return [
        Sheet(cell_grid(rows), [*missed, *notes] if scans else notes, captions=around, share_read=share_read)
        for _, (rows, notes) in sorted(tables.items())
    ]


def _raise_superscripts(letters: list[dict[str, Any]]) -> None:
    """A digit that is smaller and higher than the letter that it touches is a footnote mark or a power."""
    base = None
    for before, letter in pairwise(letters):
        base = base or before
        size, rise = base["size"], base["bottom"] - letter["bottom"]
        touches = abs(letter["x0"] - before["x1"]) < 0.2 * size
        if touches and letter["size"] < 0.9 * size and 0.15 * size < rise < 0.7 * size:
            # On its base's line, or it would make a line of its own.
            letter.update({at: base[at] for at in ("top", "bottom", "doctop")}, text=raised(letter["text"]))
        else:
            base = None


def _text_lines(pdfplumber: Any, page: Any, boxes: list[tuple[float, ...]]) -> list[_TextLine]:
    # On a page that has spaces, words with none between them are in different cells, however close they are.
    spaces = {(round(each["x0"]), round(each["bottom"])) for each in page.chars if each["text"].isspace()}
    lines, upright = [], [word for word in page.extract_words(x_tolerance_ratio=0.15) if word["upright"]]
    for found in pdfplumber.utils.cluster_objects(upright, "bottom", 3):
        top, height, words = found[0]["top"], median(word["height"] for word in found), []
        for word in found:
            has_space = any((round(word["x1"]) + off, round(word["bottom"])) in spaces for off in (-1, 0, 1))
            words.append(Word(word["x0"], word["x1"], word["text"], 0.7 * height * (has_space or not spaces)))
        is_ruled = any(box[1] <= top + height / 2 <= box[3] for box in boxes)
        lines.append(_TextLine(page.page_number, top, height, to_phrases(sorted(words)), is_ruled))
    return [line for line in lines if not RULE.fullmatch(line.text)]


def _without_margins(lines: list[_TextLine]) -> list[_TextLine]:
    """Without page numbers, and the words at one place on every page. A header is right above its records."""
    pages = [list(page) for _, page in groupby(lines, lambda line: line.page)]
    counts = Counter((line.text, round(line.top)) for line in lines)
    kept = []
    for page in pages:
        for at, (line, below) in enumerate(zip_longest(page, page[1:])):
            depth, is_words = min(at, len(page) - 1 - at), "number" not in line.row.kinds.values()
            is_in_table = len(line.row) > 1 and below and below.is_record and below.follows(line)
            is_running = counts[line.text, round(line.top)] == len(pages) > 1 and not is_in_table
            is_margin = depth < _MARGIN_LINES and is_words and (is_running or _PAGE_NUMBER.search(line.text))
            if not (is_margin or (depth == 0 and len(line.row) == 1 and _BARE_NUMBER.fullmatch(line.text))):
                kept.append(line)
    return kept


# PDF tables with rules


def _ruled_tables(page: Any) -> dict[tuple[float, ...], list[list[str]]]:
    """By their boxes, the page's tables that have a rule between any two rows or columns."""
    tables = {}
    for table in page.find_tables():
        rows = [[cell or "" for cell in row] for row in table.extract()]
        lines = (cell.split("\n") for row in rows for cell in row)
        holds_records = any(sum(kind_of(line) in ("number", "date") for line in cell) > 1 for cell in lines)
        if len(rows[0]) > 1 and any(map(any, rows)) and not holds_records:
            tables[table.bbox] = [[" ".join(cell.split()) for cell in row] for row in rows]
    return tables


def _joined(ruled: dict[_Place, list[list[str]]]) -> dict[_Place, _Rows]:
    """A table that is first on its page goes on from the page before, unless it has other columns."""
    tables: dict[_Place, list[list[str]]] = {}
    current, last_page = list[list[str]](), -1
    for place, rows in sorted(ruled.items()):
        first = Row.of(0, enumerate(rows[0]))
        is_new_header = first.is_words and sum(map(is_naming, first.texts.values())) * 2 >= len(first) > 1
        is_alike = place[0] == last_page + 1 and len(rows[0]) == len(current[0])
        if is_alike and (rows[0] in current[:3] or not is_new_header):
            current += rows[rows[0] == current[0] :]
        else:
            tables[place] = current = rows[:]
        last_page = place[0]
    return {at: [dict(enumerate(row, 1)) for row in rows] for at, rows in tables.items() if len(rows) > 1}


# PDF tables without rules


def _aligned_tables(lines: list[_TextLine], needs_header: bool) -> dict[_Place, tuple[_Rows, list[str]]]:
    """Each table's rows and notes. A new one starts at a header that stands apart from the lines above it."""
    runs: list[list[_TextLine]] = [[]]
    for at, line in enumerate(lines):
        run = runs[-1]
        if len(runs) > 1 and line.text == run[0].text:  # The header again, perhaps below a page's titles.
            while run[-1].page == line.page and len(run) > 1 and "number" not in run[-1].row.kinds.values():
                run.pop()
        elif _starts_table(line, run, lines[at + 1 : at + 3], is_first=len(runs) == 1):
            runs.append([line])
        else:
            run.append(line)
    tables = {}
    for run in runs[needs_header or (len(runs) > 1 and sum(line.is_record for line in runs[0]) < 6) :]:
        wide = [at for at, line in enumerate(run) if len(line.row) > 1]
        if len(wide) > 1:
            tables[run[wide[0]].page, run[wide[0]].top] = _unwrapped(run[wide[0] :])
    return tables


def _starts_table(line: _TextLine, above: list[_TextLine], below: list[_TextLine], is_first: bool) -> bool:
    names = list(line.row.texts.values())
    is_names = all(kind_of(name) == "text" or is_naming(name) for name in names) and ":" not in line.text
    if len(names) < 2 or not is_names or not any(each.is_record for each in below):
        return False
    if not above:
        return True
    stands_apart = len(above[-1].row) == 1 or not line.follows(above[-1])
    return stands_apart and (is_first or len(names) >= len(above[0].row) or any(map(is_naming, names)))


def _unwrapped(lines: list[_TextLine]) -> tuple[_Rows, list[str]]:
    """The lines as rows. One that only carries on the words of the record above is joined to it."""
    cells = to_cells([line.phrases for line in lines])
    records = [Row.of(0, row.items()) for line, row in zip(lines, cells, strict=True) if line.is_record]
    typed = usual_kinds(records[:40])
    pitches = [b.top - a.top for a, b in pairwise(lines) if b.is_record and b.page == a.page]
    usual_pitch = median(pitches or [0])
    rows, joined, follows_record = cells[:1], set[int](), lines[0].is_record
    for (above, line), row in zip(pairwise(lines), cells[1:], strict=True):
        # In the first column, only closer spacing tells wrapped words from a heading.
        is_close = 0 < line.top - above.top < usual_pitch * (0.9 if 1 in row else 1.1)
        if follows_record and is_close and typed.keys().isdisjoint(row) and row.keys() <= rows[-1].keys():
            rows[-1] = rows[-1] | {at: f"{rows[-1][at]} {text}" for at, text in row.items()}
            joined.add(len(rows))
        else:
            rows.append(row)
            follows_record = line.is_record
    while len(rows) > 2 and len(rows[-1]) == 1 and kind_of(*rows[-1].values()) == "text":  # Closing words.
        rows.pop()
    notes = ["The table has no rules, so its columns were found by how the words line up. Check its totals."]
    if joined:
        notes.append(f"Wrapped lines were joined to {rows_named(joined)}.")
    return rows, notes
