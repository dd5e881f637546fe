"""Hybrid search: similarity of meaning, from a small model that runs on this machine, plus the keyword score."""

from functools import cache

import numpy as np
import onnxruntime
from huggingface_hub import hf_hub_download, try_to_load_from_cache
from numpy.typing import NDArray
from tokenizers import CompiledTokenizer, Tokenizer, Truncation

from toolscript.errors import ToolscriptError
from toolscript.tools.describe.names import words
from toolscript.tools.search.keyword import KeywordIndex, best
from toolscript.tools.tool import Tool

# The keyword score is not scaled to its best match: one common word then counts for little beside the
# meaning, and several rare ones outweigh it.
KEYWORD_WEIGHT = 0.07
MODEL = "Xenova/all-MiniLM-L6-v2"
MOST_TOKENS = 128
BATCH = 32
WIDTH = 384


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
        return [self._tools[index] for index in best(scores, limit)]


def text_of(tool: Tool) -> str:
    parameters = ", ".join(" ".join(words(each.key)) for each in tool.interface.parameters)
    return f"{' '.join(words(tool.name))}: {tool.description} {parameters}"


def embed(texts: list[str]) -> NDArray[np.float32]:
    """One vector of length 1 for each text."""
    tokenizer, model = load()
    encoded = [tokenizer.encode(text[:2000].encode(errors="replace").decode()).ids for text in texts]
    vectors = np.zeros((len(texts), WIDTH), np.float32)
    # Texts of like length go together, so that little time is spent on padding.
    order = sorted(range(len(texts)), key=lambda index: len(encoded[index]))
    for start in range(0, len(order), BATCH):
        indices = order[start : start + BATCH]
        vectors[indices] = pooled(model, [encoded[index] for index in indices])
    vectors /= np.linalg.norm(vectors, axis=1, keepdims=True)
    return vectors


def pooled(model: onnxruntime.InferenceSession, batch: list[list[int]]) -> NDArray[np.float32]:
    width = max(map(len, batch))
    tokens = np.array([[*each, *[0] * (width - len(each))] for each in batch], np.int64)
    mask = (tokens != 0).astype(np.int64)
    inputs = {"input_ids": tokens, "attention_mask": mask, "token_type_ids": np.zeros_like(tokens)}
    return np.asarray((model.run(None, inputs)[0] * mask[:, :, None]).sum(axis=1), np.float32)


@cache
def load() -> tuple[CompiledTokenizer, onnxruntime.InferenceSession]:
    onnxruntime.disable_telemetry_events()
    model = onnxruntime.InferenceSession(fetch("onnx/model.onnx"), providers=["CPUExecutionProvider"])
    tokenizer = Tokenizer.from_file(fetch("tokenizer.json"))
    tokenizer.padding, tokenizer.truncation = None, Truncation(max_length=MOST_TOKENS)
    return tokenizer.compile(), model


def fetch(name: str) -> str:
    if isinstance(path := try_to_load_from_cache(MODEL, name), str):
        return path
    try:
        return hf_hub_download(MODEL, name)
    except Exception as error:
        raise ToolscriptError(
            f"Hybrid search needs the model {MODEL}, which can't be downloaded ({type(error).__name__}). "
            'Connect once, or set HF_HOME to a folder that has it, or use search="keyword".'
        ) from error
