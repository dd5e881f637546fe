"""A title or footnote such as "EUR '000" changes what every figure means, so it isn't left out unsaid."""

import re
from collections.abc import Iterable

from toolscript_guest.notes import Grave
from toolscript_guest.tables.read.cells import Row
from toolscript_guest.tables.read.numbers import MONEY

_CURRENCY = rf"(?:{MONEY}|Rs\.?)"
_SCALES = {
    "thousands": (
        r"thousands?|tausend|tsd|milliers|en miles|miles de|migliaia",
        "[kK]",
        r"|(?<![\d.,])(?<!\d[ '’])000(?:['’]?s)?(?![\w,.-])|\b(?:x ?|[iI]n )1[,.]?000s?\b(?![,.]\d)"
        r"|\bT(?:EUR|CHF|USD|€)|千[円元]",
    ),
    "millions": (r"million(?:s|en)?|mio|mln|millones|milioni", "[mM][mMn]?", "|百万"),
    "billions": (r"billions?|mrd|milliard(?:s|en)?", "[bB]n?", ""),
    "lakhs": (r"lakhs?|lacs", "L", ""),
    "crores": (r"crores?", "[cC]r", ""),
}
"""Each scale's words, its letters beside a currency, and its other spellings."""
_PATTERNS = {
    scale: re.compile(
        rf"(?i:(?<!\d )\b(?:{words})\b)|{_CURRENCY} ?(?:{letters})\b|(?<![\w.])(?:{letters}) ?{_CURRENCY}{other}"
    )
    for scale, (words, letters, other) in _SCALES.items()
}


def tell_of_scale(left_out: Iterable[Row], notes: list[str]) -> None:
    for row in left_out:
        for scale, pattern in _PATTERNS.items():
            if any(pattern.search(text) for text in row.texts.values()):
                notes.append(
                    Grave(f"Row {row.number} suggests that figures are in {scale}. They were NOT multiplied.")
                )
