"""Hybrid search: likeness of meaning, added to the keyword score."""

from toolscript.tools.tool import Tool

from .embeddings import embed
from .keyword import KeywordIndex, best
from .words import words

# The keyword score is not scaled to its best match: one common word then counts for little beside the
# meaning, and several rare ones outweigh it.
KEYWORD_WEIGHT = 0.07


class HybridIndex:
    def __init__(self, tools: list[Tool]) -> None:
        self._tools = tools
        self._keywords = KeywordIndex(tools)
        self._vectors = embed([text_of(tool) for tool in tools])

    def search(self, query: str, limit: int) -> list[Tool]:
        if not query.strip():
            return []
        keywords = self._keywords.scores(query)
        meaning = self._vectors @ embed([query])[0]
        scores = meaning + KEYWORD_WEIGHT * keywords
        return [self._tools[place] for place in best(scores, limit)]


def text_of(tool: Tool) -> str:
    parameters = ", ".join(" ".join(words(each.key)) for each in tool.interface.parameters)
    return f"{' '.join(words(tool.name))}: {tool.description} {parameters}"
