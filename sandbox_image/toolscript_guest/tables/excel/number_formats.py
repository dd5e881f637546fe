"""Number formats: what a code shows, and whether one that a program gives is valid."""

import re
from functools import cache
from typing import Literal

from toolscript_guest.tables.errors import TableError

MAX_FORMAT = 255

BUILT_IN_TIMES = {
    **dict.fromkeys((*range(14, 18), 22, *range(27, 32), 36, *range(50, 59)), "yyyy-mm-dd"),
    **dict.fromkeys((*range(71, 75), 77, 81), "yyyy-mm-dd"),
    **dict.fromkeys((*range(18, 22), *range(32, 36), 45, 47, 75, 76, 78, 80), "h:mm:ss"),
    **dict.fromkeys((46, 79), "[h]:mm:ss"),
}
"""Stand-ins for the formats of dates and times that a file gives only by number. Their look varies by language."""

_LITERAL = re.compile(r'"[^"]*"|[\\_*].', re.DOTALL)
_IN_BRACKETS = re.compile(
    r"\[(?:black|blue|cyan|green|magenta|red|white|yellow|color ?\d\d?|(?:[<>]=?|<>|=) *-?[\d.]+|\$[^\]]*|dbnum\d)\]",
    re.IGNORECASE,
)


@cache
def shown_as(code: str) -> Literal["number", "date", "time", "duration"]:
    """Return what a format shows a number as."""
    bare = re.sub(r"\[(?![hms]+\])[^]]*\]|general|standard", "", _LITERAL.sub("", code).lower()).split(";")[0]
    if "[" in bare:
        return "duration"
    has_time = re.search("[hs]", bare)
    if re.search("[dy]|aaa", bare) or ("m" in bare and not has_time):
        return "date"
    return "time" if has_time else "number"


def check_number_format(code: object) -> None:
    """Check a number format that is to be saved.

    Raises:
        TableError: Excel would offer to repair the file. The message says what to change.
    """
    if fault := _fault(code):
        raise TableError(
            f'{str(code)[:80]!r} is not a number format: {fault}. Give one like "#,##0.00" or "yyyy-mm-dd".'
        )


def _fault(code: object) -> str:
    if (
        not isinstance(code, str)
        or not code
        or len(code) > MAX_FORMAT
        or re.search(r"[\x00-\x08\x0b-\x1f]", code)
    ):
        return f"it must be a text of 1 to {MAX_FORMAT} printable characters"
    bare = re.sub(r"\[(h+|m+|s+)\]", r"\1", _IN_BRACKETS.sub("", _LITERAL.sub("", code)).lower())
    if re.search(r"[{}]|\.\d+f|%[dmyf]", bare):
        return "Python's formats don't work in Excel"
    if unclosed := re.search(r'["\\_*]', bare):
        return f"{unclosed[0]} is not closed, or has nothing after it"
    if re.search(r"[\[\]]", bare):
        return "square brackets hold a colour, a condition or a currency"
    if bare.count(";") > 3:
        return "it has more than four sections"
    for section in re.sub(r"general|am/pm|a/p|(?<=[0#?.])e[-+]|(?<=s)\.0+", "", bare).split(";"):
        kinds = [bool(re.search(marks, section)) for marks in ("[0#?]", "[bdeghmsy]", "@")]
        if sum(kinds) > 1 or "n" in section:
            return 'letters that are meant as text need double quotes, as in 0.0 "kg"'
    return ""
