"""Text as the terms that a keyword search matches."""

import re
import unicodedata
from functools import lru_cache

import snowballstemmer

# Chinese, Japanese and Thai put no spaces between words.
UNSPACED = "\u0e00-\u0e7f\u3040-\u30ff\u3400-\u9fff"
WORD = re.compile(rf"[{UNSPACED}]+|[^\W\d_{UNSPACED}]+|\d+")
HUMP = re.compile(r"(?<=[a-z])(?=[A-Z])|(?<=[A-Z])(?=[A-Z][a-z]{2})")
ACCENTS = re.compile("[\u0300-\u036f]")
STOP_WORDS = frozenset(
    re.findall(
        r"\w+",
        """
        a about above after again against all also am an and any are as at be because been before being below between
        both but by can could d did do does doing don down during each few for from further had has have having he her
        here hers herself him himself his how i if in into is it its itself just ll m may me might more most must my
        myself no nor not now of off on once only or other our ours ourselves out over own re s same shall she should
        so some such t than that the their theirs them themselves then there these they this those through to too
        under until up us ve very was we were what when where which while who whom why will with would you your yours
        yourself yourselves
        please kindly hi hello hey thanks want need like help able
        """,
    )
)


def words(text: str) -> list[str]:
    """Lower-case words, with `camelCase` and `snake_case` taken apart."""
    if not text.isascii():
        text = ACCENTS.sub("", unicodedata.normalize("NFKD", text))
    return WORD.findall(HUMP.sub(" ", text).casefold())


def terms(text: str) -> list[str]:
    return [term for word in words(text) for term in terms_of(word)]


@lru_cache(maxsize=100_000)
def terms_of(word: str) -> tuple[str, ...]:
    if word in STOP_WORDS:
        return ()
    if re.match(f"[{UNSPACED}]", word):
        return (*word, *(word[start : start + 2] for start in range(len(word) - 1)))
    # A stemmer holds the word that it works on, so threads can't share one.
    return (snowballstemmer.stemmer("english").stemWord(word[:60]),)
