"""The words of all languages, from vocabulary.toml."""

import re
import tomllib
from pathlib import Path

_TABLES: dict[str, dict[str, str]] = tomllib.loads(Path(__file__).with_suffix(".toml").read_text("utf-8"))

MONTHS = {
    name: month
    for language in _TABLES["months"].values()
    for month, names in enumerate(language.split(","), 1)
    for name in names.split()
}
"""Each month's number, by its name in lower case."""


def words(*meanings: str) -> frozenset[str]:
    """Return every word or phrase, in lower case, that has one of these meanings."""
    lists = (language for meaning in meanings for language in _TABLES[meaning].values())
    return frozenset(word.strip() for language in lists for word in language.split(","))


def any_word(*meanings: str) -> str:
    """Return a regular expression for any of those words. It tries the longest first."""
    return f"(?:{'|'.join(map(re.escape, sorted(words(*meanings), key=lambda word: (-len(word), word))))})"
