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
adresse bezeichnung datum kunde land nachname ort stadt vorname nom pays prénom ville ciudad nombre país
"""
_NAMING_WORDS = frozenset(_WORDS.split())
_WORD = re.compile(r"[A-Z]?[^\W\dA-Z_]+|[A-Z]+(?![a-z])")
_DIGITS_AS_ONES = str.maketrans("023456789", "111111111")
_YEAR = re.compile(r"(19|20)\d\d")
_LOOK_BELOW = 40


def is_plainly_names(row: Row, below: list[Row]) -> bool:
    """Whether some column shows it, or most of the words are those that name columns."""
    below = below[:_LOOK_BELOW]
    if sum(map(_is_naming, row.texts.values())) > len(row) / 2:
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


def _is_naming(text: str) -> bool:
    words = [word.lower() for word in _WORD.findall(text)]
    is_known = any(word in _NAMING_WORDS or word.removesuffix("s") in _NAMING_WORDS for word in words[-1:])
    return (is_known and len(words) <= 3 and not text[0].isdigit()) or bool(_YEAR.fullmatch(text))


def _shape(text: str) -> str:
    return text.translate(_DIGITS_AS_ONES)
