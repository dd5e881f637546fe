"""Finding tools by what they do."""

from collections.abc import Callable
from importlib.util import find_spec
from typing import Protocol

from toolscript.errors import UsageError, import_extra
from toolscript.tools.tool import Tool


class Index(Protocol):
    def search(self, query: str, limit: int) -> list[Tool]: ...


def choose_index(search: str) -> Callable[[list[Tool]], Index]:
    """What builds an index of this kind. Nothing heavy is imported until it is called."""
    if search == "keyword":
        return keyword_index
    if search != "hybrid":
        raise UsageError(f'search must be "keyword" or "hybrid", not {search!r}.')
    for module in ("onnxruntime", "tokenizers", "huggingface_hub"):
        if find_spec(module) is None:
            import_extra(module, "search")
    return hybrid_index


def keyword_index(tools: list[Tool]) -> Index:
    from toolscript.tools.search.keyword import KeywordIndex

    return KeywordIndex(tools)


def hybrid_index(tools: list[Tool]) -> Index:
    from toolscript.tools.search.hybrid import HybridIndex

    return HybridIndex(tools)
