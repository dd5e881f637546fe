"""The check of a number format that a program gives."""

import re

from toolscript_guest.tables.errors import TableError

MAX_FORMAT = 255

_LITERAL = re.compile(r'"[^"]*"|[\\_*].', re.DOTALL)
_IN_BRACKETS = re.compile(
    r"\[(?:black|blue|cyan|green|magenta|red|white|yellow|color ?\d\d?|(?:[<>]=?|<>|=) *-?[\d.]+|\$[^\]]*|dbnum\d)\]",
    re.IGNORECASE,
)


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
