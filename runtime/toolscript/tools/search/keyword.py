"""Keyword search: BM25 over each tool's name, description and parameters."""

import math
import re
from collections import defaultdict
from functools import lru_cache

import numpy as np
import snowballstemmer
from numpy.typing import NDArray

from toolscript.tools.describe.names import UNSPACED, words
from toolscript.tools.tool import Tool

Scores = NDArray[np.float32]

SATURATION = 1.2
LENGTH_WEIGHT = 0.75
LONGEST_QUERY = 2000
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


def weighted_texts(tool: Tool) -> list[tuple[str, float]]:
    parameters = [f"{each.key} {each.schema.get('description', '')}" for each in tool.interface.parameters]
    return [(tool.name, 2.0), (tool.description, 1.0), (" ".join(parameters), 0.5)]


class KeywordIndex:
    def __init__(self, tools: list[Tool]) -> None:
        self._tools = tools
        self._counts: dict[str, dict[int, float]] = defaultdict(lambda: defaultdict(float))
        lengths = np.zeros(len(tools), np.float32)
        for index, tool in enumerate(tools):
            for text, weight in weighted_texts(tool):
                found = terms(text)
                lengths[index] += weight * len(found)
                for term in found:
                    self._counts[term][index] += weight
        average = lengths.mean() if lengths.any() else 1
        self._damping = SATURATION * (1 - LENGTH_WEIGHT + LENGTH_WEIGHT * lengths / average)

    def scores(self, query: str) -> Scores:
        scores = np.zeros(len(self._tools), np.float32)
        for term in dict.fromkeys(terms(query[:LONGEST_QUERY])):
            if found := self._counts.get(term):
                indices = np.fromiter(found, np.intp, len(found))
                counts = np.fromiter(found.values(), np.float32, len(found))
                rarity = math.log(1 + (len(self._tools) - len(found) + 0.5) / (len(found) + 0.5))
                scores[indices] += rarity * counts / (counts + self._damping[indices])
        return scores

    def search(self, query: str, limit: int) -> list[Tool]:
        scores = self.scores(query)
        return [self._tools[index] for index in best(scores, limit) if scores[index] > 0]


def best(scores: Scores, limit: int) -> list[int]:
    return list(np.argsort(-scores, kind="stable")[:limit])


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
