"""Finding and rewriting the references in a formula, while every other character stays as it is."""

import re
from collections.abc import Callable
from functools import lru_cache

from toolscript_guest.tables.excel.addresses import (
    AREA_PATTERN,
    CORNER,
    MAX_COLUMNS,
    MAX_ROWS,
    column_letters,
    column_number,
    unquote_sheet,
)

Token = re.Match[str]

BROKEN = "#REF!"
TABLE_PARTS = ("#all", "#data", "#headers", "#totals", "#this row")

_NAME = r"(?:[^\W\d]|\\)[\w.\\?]*"
_IN_BRACKETS = r"(?:'.|[^\[\]'])"
TOKEN = re.compile(
    rf"""
      (?P<text>"(?:[^"]|"")*")
    | (?:(?P<sheet>'(?:[^']|'')+'|(?:\[[^\[\]]+\])?[\w.]+(?::[\w.]+)?|\[\d+\])!)?
      (?: (?P<area>{AREA_PATTERN})(?![\w.(\[!])(?P<spill>\#)?
        | (?P<error>\#[A-Z][A-Z0/_]*[!?]?)
        | (?P<function>{_NAME})\(
        | (?P<table>{_NAME})?(?P<columns>\[(?:{_IN_BRACKETS}|\[{_IN_BRACKETS}*\])*\])
        | (?P<name>{_NAME}) )
    | (?P<number>(?:\d+\.?\d*|\.\d+)(?:E[-+]?\d+)?)
    | (?P<sign><[=>]|>=|\S)
    """,
    re.VERBOSE | re.IGNORECASE,
)


def replace_group(token: Token, group: str, text: str) -> str:
    """Return a token's text with one of its parts replaced."""
    start, end = token.span(group)
    return token.string[token.start() : start] + text + token.string[end : token.end()]


def sheet_of(token: Token) -> str:
    """Return the sheet that a token names, or "". A span of sheets reads "Jan:Dec"."""
    return unquote_sheet(token["sheet"] or "")


def rewrite_areas(formula: str, rewrite: Callable[[Token], str]) -> str:
    """Replace each cell or range, apart from its sheet's name, by what `rewrite` gives for its token."""
    return TOKEN.sub(lambda t: replace_group(t, "area", rewrite(t)) if t["area"] else t[0], formula)


def copied(formula: str, rows: int, columns: int = 0) -> str:
    """Return a formula as it reads once it is copied so many rows down and columns to the right."""
    template, moving_rows = _row_template(formula, columns)
    return template.format(*[(row + rows - 1) % MAX_ROWS + 1 for row in moving_rows])


def pasted(formula: str, rows: int, columns: int) -> str:
    """As `copied`, but a reference that would leave the sheet is broken, where that wraps it round."""

    def checked(token: Token) -> str:
        stays = all(
            (not letters or column_mark or 1 <= column_number(letters) + columns <= MAX_COLUMNS)
            and (not digits or row_mark or 1 <= int(digits) + rows <= MAX_ROWS)
            for column_mark, letters, row_mark, digits in CORNER.findall(token["area"])
        )
        return token["area"] if stays else BROKEN

    return copied(rewrite_areas(formula, checked), rows, columns)


@lru_cache(1024)
def _row_template(formula: str, columns: int) -> tuple[str, list[int]]:
    """Return a formula with "{}" for each row that moves, and those rows. Filling down then parses it once."""
    moving_rows = []

    def move(corner: Token) -> str:
        column_mark, letters, row_mark, digits = corner.groups("")
        if letters and not column_mark:
            letters = column_letters((column_number(letters) + columns - 1) % MAX_COLUMNS + 1)
        if digits and not row_mark:
            moving_rows.append(int(digits))
            digits = "{}"
        return column_mark + letters + row_mark + digits

    escaped = formula.replace("{", "{{").replace("}", "}}")
    return rewrite_areas(escaped, lambda token: CORNER.sub(move, token["area"])), moving_rows


def function_name(token: Token) -> str:
    """Return a function's name without the prefixes that files give to the newer ones."""
    return token["function"].upper().removeprefix("_XLFN.").removeprefix("_XLWS.")


def table_specifiers(columns: str) -> list[str]:
    """Return the column names and TABLE_PARTS in a text such as "[[#This Row],[Price]]", in lower case."""
    # XlsxWriter leaves the last name out of brackets, as in "[[#This Row],Price]".
    items = re.findall(rf"\[({_IN_BRACKETS}+)\]|(?<=\],) *({_IN_BRACKETS}+)\]$", columns)
    return [re.sub("'(.)", r"\1", inside or bare).lower() for inside, bare in items]


def escape_column(name: str) -> str:
    """Return a table column's name as it is spelt between brackets."""
    return re.sub(r"([\[\]#'@])", r"'\1", name)
