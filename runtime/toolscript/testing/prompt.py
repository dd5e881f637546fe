"""The prompt as the API sees it: a run of blocks that is counted, cached and signed."""

import hashlib
import json
from collections.abc import Iterator
from dataclasses import dataclass
from typing import Any

from toolscript.testing.script import Block, blocks_of, turns

BYTES_PER_TOKEN = 4
IMAGE_TOKENS = 1500
LOOKBACK_BLOCKS = 20
SMALLEST_CACHED_TOKENS = 1024


@dataclass(frozen=True, slots=True)
class PromptBlock:
    """One block. `tokens` and `digest` cover the prompt up to and including it, thinking aside."""

    level: str
    block: Block
    tokens: int
    digest: str


def prompt_blocks(body: dict[str, Any]) -> list[PromptBlock]:
    digest, tokens, found = hashlib.sha256(), 0, []
    for level, block in _in_order(body):
        if "thinking" not in block.get("type", ""):
            plain = {key: value for key, value in block.items() if key != "cache_control"}
            digest.update(json.dumps([level, plain], sort_keys=True).encode())
            tokens += count_tokens(plain)
        found.append(PromptBlock(level, block, tokens, digest.hexdigest()[:16]))
    return found


def thinking_block(prompt: list[PromptBlock]) -> Block:
    """A reply's thinking, signed with the prompt before it and with the place of the thinking before it."""
    earlier = next((p.digest for p in reversed(prompt) if p.block.get("type") == "thinking"), "")
    return {"type": "thinking", "thinking": "", "signature": f"{prompt[-1].digest}.{earlier}"}


def _in_order(body: dict[str, Any]) -> Iterator[tuple[str, Block]]:
    yield from (("tools", tool) for tool in body.get("tools", []) if not tool.get("defer_loading"))
    yield from (("system", block) for block in blocks_of(body.get("system", [])))
    yield from ((turn["role"], block) for turn in turns(body) for block in turn["content"])


def count_tokens(block: Block) -> int:
    if block.get("type") == "image":
        return IMAGE_TOKENS
    if block.get("type") == "tool_result":
        return sum(map(count_tokens, blocks_of(block.get("content", []))))
    return len(json.dumps(block, ensure_ascii=False).encode(errors="replace")) // BYTES_PER_TOKEN


class Cache:
    """Prompt caching: a marked prefix is stored, and found again from a mark at most 20 blocks later."""

    def __init__(self) -> None:
        self._stored: set[str] = set()

    def usage(self, body: dict[str, Any], prompt: list[PromptBlock]) -> dict[str, int]:
        keys = [_cache_key(body, position) for position in prompt]
        marks = [index for index, position in enumerate(prompt) if position.block.get("cache_control")]
        marks += [len(prompt) - 1] if body.get("cache_control") else []
        marks = [mark for mark in marks if prompt[mark].tokens >= SMALLEST_CACHED_TOKENS]
        reach = {index for mark in marks for index in range(max(0, mark - LOOKBACK_BLOCKS), mark + 1)}
        read = max((prompt[index].tokens for index in reach if keys[index] in self._stored), default=0)
        cached = max((prompt[mark].tokens for mark in marks), default=0)
        self._stored.update(keys[mark] for mark in marks)
        return {
            "input_tokens": prompt[-1].tokens - cached,
            "cache_creation_input_tokens": cached - read,
            "cache_read_input_tokens": read,
        }


def _cache_key(body: dict[str, Any], position: PromptBlock) -> str:
    in_prefix = position.level in ("tools", "system")
    settings = None if in_prefix else [body.get("tool_choice"), body.get("thinking")]
    return f"{body['model']} {position.digest} {settings}"
