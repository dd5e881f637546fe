"""Columns that only the positions of words show, as in a fixed-width report or on a page without rules."""

import re
from bisect import bisect_left, bisect_right
from collections import Counter
from collections.abc import Iterable, Sequence
from typing import NamedTuple

from toolscript_guest.tables.read.grid import Grid

RULE = re.compile(r"[-=_─ ]*[-=_─]{3}[-=_─ ]*")
"""A line of dashes, as under a header."""


class Word(NamedTuple):
    """A text and where it starts and ends on its line."""

    left: float
    right: float
    text: str
    space: float = 1
    """The widest gap after it that is only a space."""


Phrase = list[Word]
"""Words that are too close together to be in different columns, unless other lines show that they are."""
Line = list[Phrase]


def to_phrases(words: Iterable[Word]) -> Line:
    """Group a line's words, given from left to right."""
    line: Line = []
    for word in words:
        if line and word.left - line[-1][-1].right <= line[-1][-1].space:
            line[-1].append(word)
        else:
            line.append([word])
    return line


def fixed_width_grid(text: str) -> Grid:
    """Split text into the columns in which it lines up. A rule under the header, if any, shows where they are."""
    lines, ruled = [], list[Word]()
    for line in re.split(r"\r\n?|\n", text.replace("\f", "").expandtabs()):
        words = [Word(*match.span(), match[0]) for match in re.finditer(r"\S+", line)]
        if RULE.fullmatch(line):
            ruled, words = max(ruled, words, key=len), []
        lines.append(to_phrases(words))
    return cell_grid(to_cells(lines, ruled if len(ruled) > 1 else ()))


def cell_grid(cells: list[dict[int, str]]) -> Grid:
    """Make a grid from each row's texts by column."""
    return Grid.of({(row, at): text for row, texts in enumerate(cells, 1) for at, text in texts.items()})


def to_cells(lines: Sequence[Line], known: Sequence[Word] = ()) -> list[dict[int, str]]:
    """Return each line's texts by column, from 1. `known` are the extents of columns, if a rule shows them."""
    columns = _Columns(known)
    sizes = Counter(len(line) for line in lines if len(line) > 1)
    usual = max(sizes, key=lambda size: (sizes[size], size), default=1)
    # The commonest lines are records, and so the best guide. Titles and notes would only blur the columns.
    for line in sorted(lines, key=lambda line: abs(len(line) - usual)):
        if len(line) > max(usual / 2, 1):
            for phrase in line:
                columns.add(phrase[0].left, phrase[-1].right)
    return _with_names_joined([columns.place(line) for line in lines])


class _Columns:
    """Extents that don't overlap, from left to right."""

    def __init__(self, known: Sequence[Word]) -> None:
        self._lefts, self._rights = [word.left for word in known], [word.right for word in known]

    def add(self, left: float, right: float) -> None:
        """Widen the one column that an extent overlaps, or add a column if it overlaps none."""
        if len(found := self._overlapping(left, right)) < 2:
            at = slice(found.start, found.stop)
            self._lefts[at] = [min([left, *self._lefts[at]])]
            self._rights[at] = [max([right, *self._rights[at]])]

    def place(self, line: Line) -> dict[int, str]:
        """A phrase that spans columns is split between them, unless it is alone on its line, as a title is."""
        cells: dict[int, Phrase] = {}
        for phrase in line:
            found = self._overlapping(phrase[0].left, phrase[-1].right)
            at = min(found.start, max(len(self._lefts) - 1, 0))
            is_split = len(found) > 1 and (len(line) > 1 or self._parts_at_gaps(phrase))
            for word in phrase:
                at = self._most_covered(word, at) if is_split else at
                cells.setdefault(at + 1, []).append(word)
        return {at: " ".join(word.text for word in words) for at, words in cells.items()}

    def _parts_at_gaps(self, phrase: Phrase) -> bool:
        """Whether each word is in one column and each column has a word, as in a record that fills its fields."""
        found = [self._overlapping(word.left, word.right) for word in phrase]
        return all(len(each) == 1 for each in found) and len(set(found)) == len(self._lefts)

    def _most_covered(self, word: Word, default: int) -> int:
        found = self._overlapping(word.left, word.right)
        covered = {at: min(word.right, self._rights[at]) - max(word.left, self._lefts[at]) for at in found}
        return max(covered, key=covered.__getitem__, default=default)

    def _overlapping(self, left: float, right: float) -> range:
        return range(bisect_right(self._rights, left), bisect_left(self._lefts, right))


def _with_names_joined(rows: list[dict[int, str]]) -> list[dict[int, str]]:
    """A name set to the left may miss its numbers, set to the right. That makes two columns of what is one."""
    texts: dict[int, set[str]] = {}
    for row in rows:
        for at, text in row.items() if len(row) > 1 else ():
            texts.setdefault(at, set()).add(text)
    numbers, count, was_joined = {}, 0, False
    for at in sorted({at for row in rows for at in row}):
        is_name = 1 in (len(texts.get(at, ())), len(texts.get(at - 1, ())))
        is_apart = not any(at in row and at - 1 in row for row in rows)
        was_joined = count > 0 and is_name and is_apart and not was_joined
        numbers[at] = count = count + (not was_joined)
    return [{numbers[at]: text for at, text in row.items()} for row in rows]
