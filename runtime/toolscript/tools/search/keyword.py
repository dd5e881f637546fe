"""Keyword search: BM25 over each tool's name, description and parameters."""

import math
from collections import defaultdict

import numpy as np
from numpy.typing import NDArray

from toolscript.tools.tool import Tool

from .words import terms

Scores = NDArray[np.float32]

SATURATION = 1.2
LENGTH_WEIGHT = 0.75
LONGEST_QUERY = 2000


def weighted_texts(tool: Tool) -> list[tuple[str, float]]:
    parameters = [f"{each.key} {each.schema.get('description', '')}" for each in tool.interface.parameters]
    return [(tool.name, 2.0), (tool.description, 1.0), (" ".join(parameters), 0.5)]


class KeywordIndex:
    def __init__(self, tools: list[Tool]) -> None:
        self._tools = tools
        self._counts: dict[str, dict[int, float]] = defaultdict(lambda: defaultdict(float))
        lengths = np.zeros(len(tools), np.float32)
        for place, tool in enumerate(tools):
            for text, weight in weighted_texts(tool):
                found = terms(text)
                lengths[place] += weight * len(found)
                for term in found:
                    self._counts[term][place] += weight
        average = lengths.mean() if lengths.any() else 1
        self._damping = SATURATION * (1 - LENGTH_WEIGHT + LENGTH_WEIGHT * lengths / average)

    def scores(self, query: str) -> Scores:
        scores = np.zeros(len(self._tools), np.float32)
        for term in dict.fromkeys(terms(query[:LONGEST_QUERY])):
            if found := self._counts.get(term):
                places = np.fromiter(found, np.intp, len(found))
                counts = np.fromiter(found.values(), np.float32, len(found))
                rarity = math.log(1 + (len(self._tools) - len(found) + 0.5) / (len(found) + 0.5))
                scores[places] += rarity * counts / (counts + self._damping[places])
        return scores

    def search(self, query: str, limit: int) -> list[Tool]:
        scores = self.scores(query)
        return [self._tools[place] for place in best(scores, limit) if scores[place] > 0]


def best(scores: Scores, limit: int) -> list[int]:
    return list(np.argsort(-scores, kind="stable")[:limit])
