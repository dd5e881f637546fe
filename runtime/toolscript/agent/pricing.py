"""What is known of each Claude model: its window, its prices and what it accepts.

Prices and windows are in `prices.json`, which `make prices` writes from the genai-prices package.
"""

import json
import re
from dataclasses import dataclass
from functools import cache
from pathlib import Path
from typing import Any

from toolscript.agent.result import Usage

TABLE = Path(__file__).with_name("prices.json")

# Cloud ids wrap the plain one: "us.anthropic.claude-haiku-4-5-20251001-v1:0", "claude-haiku-4-5@20251001".
_ID = re.compile(r"claude-(opus|sonnet|haiku|fable|mythos)-(\d{1,2})(?!\d)(?:[-.](\d{1,2})(?!\d))?")
_FIRST_TO_REJECT_FORCING = {
    "opus": (5, 5),
    "sonnet": (5, 5),
    "haiku": (5, 6),
    "fable": (5, 1),
    "mythos": (5, 1),
}


@dataclass(frozen=True, slots=True)
class Tier:
    """US dollars per million tokens, and per thousand web searches, for a prompt of `over` so many tokens."""

    over: int
    input: float
    output: float
    cache_read: float
    cache_write: float
    cache_write_1h: float
    web_searches: float


@dataclass(frozen=True, slots=True)
class Price:
    """A model's list price. Its tiers are in rising order, and one of them covers a whole request."""

    tiers: tuple[Tier, ...]

    def of(self, usage: Usage, hour_cache_tokens: int, web_searches: int = 0) -> float:
        """The cost of one request, in US dollars."""
        tier = next((tier for tier in reversed(self.tiers) if usage.prompt_tokens > tier.over), self.tiers[0])
        tokens = (
            usage.input_tokens * tier.input
            + usage.output_tokens * tier.output
            + usage.cache_read_tokens * tier.cache_read
            + (usage.cache_write_tokens - hour_cache_tokens) * tier.cache_write
            + hour_cache_tokens * tier.cache_write_1h
        )
        return tokens / 1_000_000 + web_searches * tier.web_searches / 1000


@dataclass(frozen=True, slots=True)
class ModelFacts:
    """The defaults are the safe ones for a model that isn't known."""

    window: int = 200_000
    accepts_forcing: bool = False
    price: Price | None = None


def facts_of(model: str) -> ModelFacts:
    """The facts for a model id, a dated one or a cloud's. One that the table lacks has no price."""
    known = _ID.search(model)
    if known is None:
        return ModelFacts()
    accepts_forcing = (int(known[2]), int(known[3] or 0)) < _FIRST_TO_REJECT_FORCING[known[1]]
    if (row := _table().get(table_key(model))) is None:
        return ModelFacts(accepts_forcing=accepts_forcing)
    return ModelFacts(row["window"], accepts_forcing, Price(tuple(Tier(**tier) for tier in row["tiers"])))


def table_key(model: str) -> str:
    """The family and version in a model id, as in "sonnet-5-0". Empty if it has none."""
    known = _ID.search(model)
    return f"{known[1]}-{known[2]}-{known[3] or 0}" if known else ""


@cache
def _table() -> dict[str, Any]:
    return dict(json.loads(TABLE.read_bytes())["models"])
