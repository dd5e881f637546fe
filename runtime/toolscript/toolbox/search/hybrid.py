"""Hybrid search: likeness of meaning, added to the keyword score."""

from toolscript.toolbox.tool import Tool

from .embeddings import embed
from .keyword import KeywordIndex, best
from .words import words

KEYWORD_SHARE = 0.2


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
        scores = (1 - KEYWORD_SHARE) * meaning + KEYWORD_SHARE * keywords / (keywords.max(initial=0) or 1)
        return [self._tools[place] for place in best(scores, limit)]


def text_of(tool: Tool) -> str:
    parameters = ", ".join(" ".join(words(each.key)) for each in tool.interface.parameters)
    return f"{' '.join(words(tool.name))}: {tool.description} {parameters}"
