"""Which of a file's first rows name the columns, and which are titles above them."""

import re
from collections import Counter
from dataclasses import dataclass
from itertools import accumulate, islice, pairwise

from toolscript_guest.notes import SeriousNote
from toolscript_guest.tables.errors import TableError
from toolscript_guest.tables.excel.addresses import column_letters
from toolscript_guest.tables.read.grid import Grid, Row, usual_kinds
from toolscript_guest.tables.read.overrides import Overrides
from toolscript_guest.tables.read.wording import rows_named, some
from toolscript_guest.tables.text.vocabulary import any_word, words

UNSURE_HEADER = "was taken as the header, but little sets it apart. If it is data, pass header_row=False."

_HEAD_ROWS = 100
"""The header is looked for among this many rows that aren't blank."""
_LOOK_BELOW, _LOOK_FAR_BELOW = 12, 40
_NAMING_WORDS = frozenset(word.removesuffix("s") for word in words("column"))
_WORD = re.compile(r"[A-Z]?[^\W\dA-Z_]+|[A-Z]+(?![a-z])")
_DIGITS_AS_ONES = str.maketrans("023456789", "111111111")
_YEAR = re.compile(r"(19|20)\d\d")
_MONTH = re.compile(r"20\d\d[./]?(0[1-9]|1[0-2])")
_DETAIL = re.compile(rf"(?i).*:( .*)?|{any_word('page')} \d.*")
_UNIT = re.compile(
    r"(?i)[(\[].{1,20}[)\]]|[-=+:]+|[–%#$€£¥]|°[CF]|[kmµ]?(g|m[23²³]?|l|s|wh?|v|pa|hz)(/\w{1,3})?"
    rf"|{any_word('unit')}|(in )?(usd|eur|gbp|chf|jpy|%|{any_word('thousands', 'millions')})"
)


@dataclass(frozen=True)
class Header:
    """The rows of names, which may be none, and the rows left out around them."""

    names: dict[int, str]
    """By column. A column may have none, and two may have the same."""
    rows: list[Row]
    titles: list[Row]
    """Those above it, and a row of units below it."""
    start: int
    """The number of the row at which the data may start."""


def find_header(grid: Grid, overrides: Overrides, notes: list[str]) -> Header:
    """Find the header among a grid's first rows. Raises `TableError` if the grid or a stated row is blank."""
    head = list(islice(grid.each_row(), _HEAD_ROWS))
    if not head:
        raise TableError("there is no data: it is empty" + (" in that range." if overrides.range else "."))
    if (stated := overrides.header_rows) is not None:
        rows = [row for row in head if row.number in stated]
        if len(rows) < len(set(stated)):
            raise TableError(f"header_row={overrides.header_row} names a blank row. Rows count from 1.")
        return Header(_names(rows), rows, [], stated[-1] + 1 if stated else head[0].number)
    at = 0 if overrides.range else _table_start(head)
    at, rows = _stack(head, at) if _is_header(head, at) else (at, [])
    start = rows[-1].number + 1 if rows else head[at].number
    _tell(head[:at], rows, start, notes)
    if rows and not _is_plainly_names(rows[-1], head[at + len(rows) :]):
        notes.append(f"Row {rows[-1].number} {UNSURE_HEADER}")
    units = [head[at + len(rows)]] if rows and _has_units_row(head, at + len(rows), notes) else []
    return Header(_names(rows), rows, head[:at] + units, start + len(units))


def column_names(header: Header, columns: list[int], notes: list[str]) -> list[str]:
    """Return one distinct name for each column."""
    unnamed = [at for at in columns if at not in header.names]
    if unnamed and header.rows:
        letters = some(unnamed, column_letters)
        notes.append(f"No name over column {letters}: kept as column_{column_letters(unnamed[0])} and so on.")
    names = [header.names.get(at) or f"column_{column_letters(at)}" for at in columns]
    taken, seen, renamed = set(names), Counter[str](), []
    for position, name in enumerate(names):
        seen[name] += 1
        if seen[name] > 1:
            while f"{name}_{seen[name]}" in taken:
                seen[name] += 1
            names[position] = f"{name}_{seen[name]}"
            renamed.append(names[position])
    if renamed:
        notes.append(f"Repeated column names were numbered: {some(renamed)}.")
    return names


def words_over_values(row: Row, below: list[Row]) -> int:
    """Count the columns in which the row has a word where the rows below have numbers or dates."""
    return sum(row.kinds.get(at) == "text" for at in usual_kinds(below[:_LOOK_BELOW]))


def _is_plainly_names(row: Row, below: list[Row]) -> bool:
    """Return whether a row stands out from the values below it, or mostly has words that name columns."""
    below = below[:_LOOK_FAR_BELOW]
    if is_mostly_naming(row):
        return True
    is_words = row.is_words and all({*other.kinds.values()} <= {"text", "missing"} for other in below)
    if is_words and len(row) > 1 and sum(_weight(row, at, below) for at in row.cells) > len(row) / 2:
        return True
    periods = sum(kind != "text" for kind in row.kinds.values())
    return periods > 1 or any(_stands_out(row, at, below) for at in row.cells)


def is_naming(text: str) -> bool:
    """Return whether a text is a year, or a short phrase that ends in a word such as "name" or "city"."""
    parts = _words(text)
    is_known = not _NAMING_WORDS.isdisjoint(parts[-1:])
    return (is_known and len(parts) <= 3 and not text[0].isdigit()) or bool(_YEAR.fullmatch(text))


def is_mostly_naming(row: Row) -> bool:
    """Return whether `is_naming` holds for more than half of a row's cells."""
    return sum(map(is_naming, row.texts.values())) > len(row) / 2


def _table_start(head: list[Row]) -> int:
    if title_count := _wide_titles(head):
        return title_count + _table_start(head[title_count:])
    start = _first_wide_row(head)
    for at, (row, widest) in enumerate(zip(head[1:], accumulate(map(len, head), max), strict=False), 1):
        if at > start and len(row) >= widest and _ends_preamble(head, start, at, widest):
            start = at
    above = [row for row in head[:start] if len(row) > 1]
    if len(head) < _HEAD_ROWS and len(above) > max(len(head) - start, _LOOK_BELOW) and _is_table(above):
        return head.index(above[0])  # It is the longer of the two, and too long for a summary.
    # A sparse row right above the widest belongs to the header if it names what that one leaves blank.
    while start and _stacks_on(head, start - 1) and head[start - 1].cells.keys() != {1}:
        start -= 1
    return start


def _wide_titles(head: list[Row]) -> int:
    """How many rows come before the names, if a title among them was split at its commas and looks as wide."""
    at = next((at for at, row in enumerate(head) if len(row) > 1 and not row.is_prose), 0)
    if any(row.is_prose for row in head[:at]):
        is_names = head[at].is_words and _is_plainly_names(head[at], head[at + 1 :])
        return at if is_names and not _is_units(head[at]) else 0
    if at + 2 >= len(head) or head[at].cells.keys() != head[at + 1].cells.keys():
        return 0
    upper, lower = head[at : at + 2]
    is_distinct = all(len(set(row.texts.values())) == len(row) for row in (upper, lower))
    is_names = is_mostly_naming(lower) and not (is_mostly_naming(upper) or _is_units(lower))
    stands_out = lower.is_words and words_over_values(lower, head[at + 2 :]) > 1
    return at + 1 if is_distinct and is_names and stands_out else 0


def _first_wide_row(head: list[Row]) -> int:
    widths = sorted(map(len, head))
    usual = widths[-2] if len(widths) > 2 and widths[-2] > 1 else widths[-1]
    at = next((at for at, row in enumerate(head) if len(row) > usual / 2 and not _is_comment(row, usual)), 0)
    if _is_header(head, at) and not (at > 1 and _names_columns(head[0], head[1 : at + 1])):
        return at
    # Rows of data can be sparse, and so can a header: step back to a row of names.
    for above in reversed(range(at)):
        row = head[above]
        if _names_columns(row, head[above + 1 : at + 1]) and (above == 0 or len(head[above - 1]) < len(row)):
            return above
    if usual == 2 and at and head[0].is_words and sum(len(row) == 1 for row in head) > len(head) / 2:
        return 0
    while at and not head[at - 1].is_words and head[at - 1].number + 1 == head[at].number:
        at -= 1
    return at


def _names_columns(row: Row, below: list[Row]) -> bool:
    """Whether a narrow row is the header of the unbroken run of records below it."""
    unbroken = below[-1].number - row.number == len(below)
    is_names = row.is_words and (len(row) > 1 or min(row.cells) > min(below[0].cells))
    return unbroken and is_names and not _is_comment(row, 0) and not any(each.is_words for each in below)


def _is_comment(row: Row, width: int) -> bool:
    colons = [text.endswith(":") for text in row.texts.values()]
    is_label = all(colons[::2]) and not any(colons[1::2])
    return (row.first.startswith("#") and len(row) < width) or is_label


def _ends_preamble(head: list[Row], start: int, at: int, widest: int) -> bool:
    """Whether the rows above `at` are export details or a summary, and the table starts here."""
    row, above, below = head[at], head[start:at], head[at + 1 :]
    after_gap = row.number > above[-1].number + 1
    if not below or not (after_gap or len(row) > widest):
        return False
    if not (row.is_words or _is_periods(row, below)) or len(set(row.texts.values())) < len(row) / 2:
        return False
    above_stands_out = above[0].is_words and words_over_values(above[0], above[1:]) > 0
    is_table = above_stands_out and len(above) > 2
    stands_out = words_over_values(row, below) > 0 or not row.is_words
    if len(row) == widest:
        goes_on = above_stands_out and usual_kinds(above[1:]) == usual_kinds(below[:_LOOK_BELOW])
        is_details = (widest <= 2 or len(above) <= 2) and len(above) <= min(len(below), _LOOK_BELOW)
        return stands_out and is_details and not (is_table or goes_on)
    if is_table and widest > 2:
        return False
    return stands_out or (after_gap and len(above) < len(below))


def _is_table(rows: list[Row]) -> bool:
    """Whether rows are names over records. Export details have two columns too, with labels in the first."""
    names, records = rows[0], rows[1:]
    if len(names) < 2 or not names.is_words or _is_comment(names, 0) or not words_over_values(names, records):
        return False
    if min(names.cells) in usual_kinds(records) or len(records) > _LOOK_BELOW:
        return True
    is_details = sum(is_naming(row.first) for row in records) > len(records) / 2
    return not is_details and (len(records) > 2 or len(names) > 2 or is_mostly_naming(names))


def _is_header(head: list[Row], at: int) -> bool:
    row, below = head[at], head[at + 1 :]
    kinds = row.kinds.values()
    if not (values := sum(kind not in ("text", "missing") for kind in kinds)):
        is_unlike = "text" in kinds and not _recurs(row, below) and not _is_like_values(row, below)
        return is_unlike or words_over_values(row, below) > 0
    return _is_periods(row, below) or words_over_values(row, below) >= values


def _recurs(row: Row, below: list[Row]) -> bool:
    """Whether the row's words turn up again in their columns, as values do and names don't."""
    others = [other for other in below if other.cells != row.cells]
    again = sum(sum(other.cells.get(at) == cell for other in others) > 1 for at, cell in row.cells.items())
    return again >= max(1, len(row) / 2)


def _is_periods(row: Row, below: list[Row]) -> bool:
    """Whether all but the words are years, dates or 1, 2, 3, over values that aren't."""
    periods = {at: row.texts[at] for at, kind in row.kinds.items() if kind != "text"}
    under = [(other, at) for other in below[:_LOOK_BELOW] for at in periods if at in other.cells]
    if not periods or not under:
        return bool(periods) and len(row) > len(periods) and all(map(is_naming, row.texts.values()))
    if all(row.kinds[at] == "date" for at in periods):
        return all(other.kinds[at] != "date" for other, at in under) and len(row) > 1
    if len(periods) > 1 and all(_MONTH.fullmatch(text) for text in periods.values()):
        return not any(_MONTH.fullmatch(other.texts[at]) for other, at in under)
    if all(_YEAR.fullmatch(text) for text in periods.values()):
        years = sum(bool(_YEAR.fullmatch(other.texts[at])) for other, at in under)
        return years < len(under) / 2 and int(max(periods.values())) - int(min(periods.values())) < 80
    counting = [str(n) for n in range(len(periods) + 1)]
    return len(periods) >= 7 and list(periods.values()) in (counting[1:], counting[:-1])


def _stack(head: list[Row], at: int) -> tuple[int, list[Row]]:
    """Where the header starts, and its rows. If the lowest names every column distinctly, it alone is used."""
    end = next((end for end in range(at, at + 3) if not _stacks_on(head, end)), at + 3)
    rows, lowest = head[at : end + 1], head[end]
    names_all = lowest.is_words and all(row.cells.keys() <= lowest.cells.keys() for row in rows)
    return (end, [lowest]) if names_all and len(set(lowest.texts.values())) == len(lowest) else (at, rows)


def _stacks_on(head: list[Row], at: int) -> bool:
    """Whether this row names groups of columns, which the next row tells apart."""
    if at + 2 >= len(head) or head[at].number + 1 != head[at + 1].number:
        return False
    upper, lower, below = head[at], head[at + 1], head[at + 2 :]
    if not (words_over_values(lower, below) if lower.is_words else _is_periods(lower, below)):
        return False
    if any(map(_DETAIL.fullmatch, upper.texts.values())) and len(set(lower.texts.values())) == len(lower):
        return False
    if not all(k in ("text", "date") or _YEAR.fullmatch(upper.texts[at]) for at, k in upper.kinds.items()):
        return False
    has_gaps = any(column not in upper.cells and column > min(upper.cells) for column in lower.cells)
    repeats = any(left == right for left, right in pairwise(upper.texts.values()))
    return has_gaps or (repeats and len(set(lower.texts.values())) > 1)


def _names(rows: list[Row]) -> dict[int, str]:
    """Stacked names are joined. A group's name reaches right, up to the next name at its level or above."""
    names, groups = {}, [""] * len(rows)
    for at in sorted({at for row in rows for at in row.cells}):
        for level, row in enumerate(rows):
            if at in row.cells:
                groups[level:] = [row.texts[at]] + [""] * (len(rows) - level - 1)
        names[at] = " ".join(dict.fromkeys(filter(None, groups)))
    return names


def _has_units_row(head: list[Row], at: int, notes: list[str]) -> bool:
    if at + 1 >= len(head) or head[at].number != head[at - 1].number + 1:
        return False
    row, typed = head[at], usual_kinds(head[at + 1 : at + _LOOK_BELOW])
    has_words = any(row.kinds.get(column) == "text" for column in typed)
    is_dashes = not "".join(row.texts.values()).strip("-=+:")
    if (has_words or is_dashes) and _is_units(row):
        notes.append(f"Left out row {row.number}: units or dashes below the header.")
        return True
    if has_words and set(row.kinds.values()) <= {"text", "missing"}:
        stacked = [head[at - 1].number, row.number]
        notes.append(f"Row {row.number} was kept as data. If it is a header too, pass header_row={stacked}.")
    return False


def _is_units(row: Row) -> bool:
    return all(map(_UNIT.fullmatch, row.texts.values()))


def _is_like_values(row: Row, below: list[Row]) -> bool:
    """Whether a cell is a code, such as INV-001, that is spelt as the codes below it are."""
    for at, text in row.texts.items():
        if sum(map(str.isdigit, text)) > 1:
            shapes = [_shape(other.texts[at]) for other in below[:_LOOK_FAR_BELOW] if at in other.cells]
            if shapes.count(_shape(text)) > len(shapes) / 2:
                return True
    return False


def _stands_out(row: Row, at: int, below: list[Row]) -> bool:
    """Over values of one kind, over codes, or over a few words that all recur."""
    others = [other for other in below if at in other.cells and other.cells[at] != row.cells[at]]
    kinds = Counter(other.kinds[at] for other in others if other.kinds[at] != "missing")
    if row.kinds[at] != "text" or not kinds:
        return False
    [(kind, count)] = kinds.most_common(1)
    if kind != "text":
        # The answers in a form of two columns are of all kinds.
        return count >= kinds.total() * (0.9 if len(row) == 2 and {"number", "date"} <= set(kinds) else 0.6)
    texts = [other.texts[at] for other in others]
    if "1" not in _shape(row.texts[at]) and len(texts) > 1 and all("11" in _shape(text) for text in texts):
        return True
    return len(texts) == len(below) >= 10 and min(Counter(texts).values()) > 2


def _weight(row: Row, at: int, below: list[Row]) -> int:
    """2 for nothing but naming words over other words, and 1 for a weaker sign of a name."""
    text, values = row.texts[at], [other.texts[at] for other in below if at in other.cells]
    if not values or sum(map(is_naming, values)) > len(values) / 5:
        return 0
    if is_naming(text):
        return 1 + all(word in _NAMING_WORDS for word in _words(text))
    style, *styles = ((t.islower(), t.isupper(), "_" in t, " " in t) for t in (text, *values))
    return int(len(values) > 1 and len(set(styles)) == 1 and style not in styles)


def _words(text: str) -> list[str]:
    return [word.lower().removesuffix("s") for word in _WORD.findall(text)]


def _shape(text: str) -> str:
    return text.translate(_DIGITS_AS_ONES)


def _tell(titles: list[Row], rows: list[Row], start: int, notes: list[str]) -> None:
    numbers = [row.number for row in rows]
    if not rows:
        notes.append(f"No header: row {start} looks like data. If it has the names, pass header_row={start}.")
    elif len(rows) > 1:
        notes.append(f"Stacked header in {rows_named(numbers)}: names were joined. Else pass header_row=.")
    elif numbers != [1] and not titles:
        notes.append(f"The header is row {numbers[0]}.")
    where = f"above the header in row {numbers[0]}" if rows else "above the data"
    if len(wide := [row for row in titles if len(row) > 1]) > 1 and _is_table(wide):
        area = f"A{wide[0].number}:{column_letters(max(max(row.cells) for row in wide))}{wide[-1].number}"
        notes.append(SeriousNote(f'More than one table: another was left out, {where}. Pass range="{area}".'))
    elif titles:
        what = "details" if len(wide) > 2 else "titles or group names"
        left_out = rows_named(row.number for row in titles)
        notes.append(f"Left out {left_out}, {where}: {what}. To change that, pass header_row= or range=.")
