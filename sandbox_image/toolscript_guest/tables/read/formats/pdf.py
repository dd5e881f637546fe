"""The tables of a PDF that has a text layer, joined across its pages.

A table whose cells all have rules is read by them. Any other is read by how its words line up.
"""

import re
from collections import Counter
from dataclasses import dataclass
from functools import cached_property
from itertools import pairwise
from statistics import median
from typing import Any

from toolscript_guest.notes import Grave
from toolscript_guest.tables.errors import TableError
from toolscript_guest.tables.read.formats.aligned import RULE, Line, Word, phrase_text, to_cells, to_phrases
from toolscript_guest.tables.read.formats.documents import captions, import_extra
from toolscript_guest.tables.read.grid import Grid, Row, kind_of, usual_kinds
from toolscript_guest.tables.read.header import is_naming
from toolscript_guest.tables.read.sheet import Sheet
from toolscript_guest.tables.read.source import Source, damage_explained, encrypted
from toolscript_guest.tables.read.wording import rows_named, some
from toolscript_guest.tables.text.vocabulary import any_word

_MOST_PAGES = 1000
_FIRST_PAGES = 5
"""All that is read of a source with `most_bytes`."""
_PAGE_NUMBER = re.compile(rf"(?i)\b{any_word('page')}:? *\d+")
_BARE_PAGE_NUMBER = re.compile(r"\W*\d+(?: ?(?:/|of) ?\d+)?\W*")
_MARGIN_LINES = 3

_Rows = list[dict[int, str]]
_Place = tuple[int, float]
"""A page's number, and a distance from its top."""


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
        return Row.of(0, enumerate(map(phrase_text, self.phrases)))

    @cached_property
    def text(self) -> str:
        return " ".join(self.row.cells.values())

    @property
    def is_record(self) -> bool:
        return len(self.row) > 1 and not {"number", "date"}.isdisjoint(self.row.kinds.values())


def pdf_tables(source: Source) -> list[Sheet]:
    """Return a PDF's tables in the order in which they start. Raises `TableError` if it is a scan."""
    pdfplumber = import_extra("pdfplumber", "a PDF")
    lines, ruled, scans = list[_TextLine](), dict[_Place, list[list[str]]](), list[int]()
    with (
        damage_explained(Exception),
        _opened(pdfplumber, source) as pdf,
    ):  # pdfminer raises errors of any kind.
        if len(pdf.pages) > _MOST_PAGES:
            raise TableError(f"it has {len(pdf.pages):,} pages, past the limit of {_MOST_PAGES:,}. Split it.")
        pages = pdf.pages[: _FIRST_PAGES if source.most_bytes else None]
        share_read = len(pages) / max(len(pdf.pages), 1)
        for page in pages:
            boxes = _ruled_tables(page)
            ruled |= {(page.page_number, box[1]): rows for box, rows in boxes.items()}
            found = _text_lines(pdfplumber, page, list(boxes))
            if len(found) < _MARGIN_LINES and any(each["height"] > page.height / 2 for each in page.images):
                scans.append(page.page_number)
            lines += found
            page.close()
    if not lines or len(scans) == len(pages):
        raise TableError(
            "it has no text layer, so it is probably a scan. Run OCR on it, or ask for the data as xlsx or csv."
        )
    around = captions(line.text for line in lines if not line.is_ruled and len(line.row) == 1)
    lines = _without_margins(lines)
    # If records lie outside the rules, those only box a header or shade some rows.
    widest = max((len(rows[0]) for rows in ruled.values()), default=0)
    if (
        sum(not line.is_ruled and line.is_record and len(line.row) >= widest - (widest > 3) for line in lines)
        > 1
    ):
        ruled = {}
    tables = {place: (rows, list[str]()) for place, rows in _joined(ruled).items()}
    tables |= _aligned_tables(
        [line for line in lines if not (ruled and line.is_ruled)], needs_header=bool(ruled)
    )
    missed = [Grave(f"Page {some(scans, str)} is a scan with no text layer, and was NOT read.")] * bool(scans)
    return [
        Sheet(_grid(rows), [*missed, *notes], captions=around, share_read=share_read)
        for _, (rows, notes) in sorted(tables.items())
    ]


def _opened(pdfplumber: Any, source: Source) -> Any:
    try:
        return pdfplumber.open(source.stream)
    except pdfplumber.utils.exceptions.PdfminerException as error:
        if isinstance(error.args[0], pdfplumber.pdfminer.pdfdocument.PDFEncryptionError):
            raise encrypted() from None
        raise


def _grid(rows: _Rows) -> Grid:
    return Grid.of({(number, at): text for number, row in enumerate(rows, 1) for at, text in row.items()})


def _text_lines(pdfplumber: Any, page: Any, boxes: list[tuple[float, ...]]) -> list[_TextLine]:
    lines, upright = [], [word for word in page.extract_words() if word["upright"]]
    for words in pdfplumber.utils.cluster_objects(upright, "bottom", 3):
        top, height = words[0]["top"], median(word["height"] for word in words)
        phrases = to_phrases(
            sorted(Word(word["x0"], word["x1"], word["text"]) for word in words), 0.7 * height
        )
        is_ruled = any(box[1] <= top + height / 2 <= box[3] for box in boxes)
        lines.append(_TextLine(page.page_number, top, height, phrases, is_ruled))
    return [line for line in lines if not RULE.fullmatch(line.text)]


def _without_margins(lines: list[_TextLine]) -> list[_TextLine]:
    """Without page numbers, and the words that top or tail every page."""
    pages: dict[int, list[_TextLine]] = {}
    for line in lines:
        pages.setdefault(line.page, []).append(line)
    margins = [page[:_MARGIN_LINES] + page[-_MARGIN_LINES:] for page in pages.values()]
    counts = Counter(text for margin in margins for text in {line.text for line in margin})
    dropped = set[_Place]()
    for margin in margins:
        for line in margin:
            is_alone, is_outermost = len(line.row) == 1, line in (margin[0], margin[-1])
            is_running = is_alone and counts[line.text] == len(pages) > 1
            is_numbered = _PAGE_NUMBER.search(line.text) and "number" not in line.row.kinds.values()
            if (
                is_running
                or is_numbered
                or (is_outermost and is_alone and _BARE_PAGE_NUMBER.fullmatch(line.text))
            ):
                dropped.add((line.page, line.top))
    return [line for line in lines if (line.page, line.top) not in dropped]


# Tables with rules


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
        if (
            place[0] == last_page + 1
            and len(rows[0]) == len(current[0])
            and (rows[0] in current[:3] or not is_new_header)
        ):
            current += rows[rows[0] == current[0] :]
        else:
            tables[place] = current = rows[:]
        last_page = place[0]
    return {
        place: [dict(enumerate(row, 1)) for row in rows] for place, rows in tables.items() if len(rows) > 1
    }


# Tables without rules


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
    stands_apart = len(above[-1].row) == 1 or not 0 < line.top - above[-1].top < 2.2 * line.height
    return stands_apart and (is_first or len(names) >= len(above[0].row) or any(map(is_naming, names)))


def _unwrapped(lines: list[_TextLine]) -> tuple[_Rows, list[str]]:
    """The lines as rows. One that only carries on the words of the record above is joined to it."""
    cells = to_cells([line.phrases for line in lines])
    records = [Row.of(0, row.items()) for line, row in zip(lines, cells, strict=True) if line.is_record]
    typed = usual_kinds(records[:40])
    pitches = [
        line.top - above.top for above, line in pairwise(lines) if line.is_record and line.page == above.page
    ]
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
    while (
        len(rows[-1]) == 1 and len(rows) > 2 and kind_of(*rows[-1].values()) == "text"
    ):  # The text that follows.
        rows.pop()
    notes = ["The table has no rules, so its columns were found by how the words line up. Check its totals."]
    if joined:
        notes.append(f"Wrapped lines were joined to {rows_named(joined)}.")
    return rows, notes
