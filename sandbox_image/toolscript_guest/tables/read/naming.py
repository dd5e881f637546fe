"""Whether a first row of words names the columns, or is the first record of a file with no header."""

import re
from collections import Counter

from toolscript_guest.tables.read.cells import Row

UNSURE_HEADER = "was taken as the header, but little sets it apart. If it is data, pass header_row=False."

_WORDS = """
account address amount answer author body brand category city class client code color colour column comment
company contact content country currency customer date day department dept description detail email employee
field first gender group id item job key kind label language last level link location message method month name
note number order owner phone position postcode price priority product project quantity question reason ref
reference region role segment sku source state status street subject summary supplier surname tag target task
team term text time title topic type unit url user username value vendor year zip
abbreviation action activity agent alias approver area assignee attribute bank branch building business capital
channel colleague condition continent county course definition district division domain example family feature
feedback file firstname format full function genre given grade hobby host hostname industry issue lastname
manager manufacturer material meaning member middle model nationality nickname office organisation organization
origin parent partner person place platform provider province rating recipient remark rep resolution response
result room sector sender service severity sex site size skill species stage store student style subcategory
symbol teacher territory ticker town translation variable version warehouse website word
abteilung artikel bemerkung beschreibung firma kategorie straße
adresse bezeichnung datum kunde land nachname ort stadt vorname nom pays prénom ville ciudad nombre país
"""
_NAMING_WORDS = frozenset(word.removesuffix("s") for word in _WORDS.split())
_WORD = re.compile(r"[A-Z]?[^\W\dA-Z_]+|[A-Z]+(?![a-z])")
_DIGITS_AS_ONES = str.maketrans("023456789", "111111111")
_YEAR = re.compile(r"(19|20)\d\d")
_LOOK_BELOW = 40


def is_plainly_names(row: Row, below: list[Row]) -> bool:
    """Whether some column shows it, or most of the words are those that name columns."""
    below = below[:_LOOK_BELOW]
    if sum(map(is_naming, row.texts.values())) > len(row) / 2:
        return True
    is_words = row.is_words and all({*other.kinds.values()} <= {"text", "missing"} for other in below)
    if is_words and len(row) > 1 and sum(_weight(row, at, below) for at in row.cells) > len(row) / 2:
        return True
    periods = sum(kind != "text" for kind in row.kinds.values())
    return periods > 1 or any(_stands_out(row, at, below) for at in row.cells)


def is_like_values(row: Row, below: list[Row]) -> bool:
    """Whether a cell is a code, such as INV-001, that is spelt as the codes below it are."""
    for at, text in row.texts.items():
        if sum(map(str.isdigit, text)) > 1:
            shapes = [_shape(other.texts[at]) for other in below[:_LOOK_BELOW] if at in other.cells]
            if shapes.count(_shape(text)) > len(shapes) / 2:
                return True
    return False


def _stands_out(row: Row, at: int, below: list[Row]) -> bool:
    """Over values of one kind, over codes, or over a few words that all recur."""
    if row.kinds[at] != "text":
        return False
    others = [other for other in below if at in other.cells and other.cells[at] != row.cells[at]]
    kinds = Counter(other.kinds[at] for other in others if other.kinds[at] != "missing")
    if not kinds:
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
    styles = set(map(_style, values))
    return int(len(values) > 1 and len(styles) == 1 and _style(text) not in styles)


def _style(text: str) -> tuple[bool, ...]:
    return text.islower(), text.isupper(), "_" in text, " " in text


def is_naming(text: str) -> bool:
    words = _words(text)
    is_known = not _NAMING_WORDS.isdisjoint(words[-1:])
    return (is_known and len(words) <= 3 and not text[0].isdigit()) or bool(_YEAR.fullmatch(text))


def _words(text: str) -> list[str]:
    return [word.lower().removesuffix("s") for word in _WORD.findall(text)]


def _shape(text: str) -> str:
    return text.translate(_DIGITS_AS_ONES)
