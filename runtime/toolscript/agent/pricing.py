"""What is known of each Claude model: its window, its prices and what it accepts."""

import re
from dataclasses import dataclass

from toolscript.agent.result import Usage

# Cloud ids wrap the plain one: "us.anthropic.claude-haiku-4-5-20251001-v1:0", "claude-haiku-4-5@20251001".
_ID = re.compile(r"claude-(opus|sonnet|haiku|fable|mythos)-(\d)(?:-(\d)(?!\d))?")
_FIRST_TO_REJECT_FORCING = {
    "opus": (5, 5),
    "sonnet": (5, 5),
    "haiku": (5, 6),
    "fable": (5, 1),
    "mythos": (5, 1),
}


@dataclass(frozen=True, slots=True)
class Price:
    """US dollars per million tokens. A prompt over 100,000 tokens multiplies all by `long_prompt`."""

    input: float
    output: float
    cache_read: float
    long_prompt: float = 1

    def of(self, usage: Usage, hour_cache_tokens: int) -> float:
        written = 1.25 * (usage.cache_write_tokens - hour_cache_tokens) + 2 * hour_cache_tokens
        total = (usage.input_tokens + written) * self.input
        total += usage.output_tokens * self.output + usage.cache_read_tokens * self.cache_read
        return total * (self.long_prompt if usage.prompt_tokens > 100_000 else 1) / 1_000_000


WEB_SEARCH_PRICE = 0.01
PRICES = {
    "claude-opus-5-6": Price(4, 20, 0.20),
    "claude-sonnet-5-6": Price(2, 10, 0.10),
    "claude-sonnet-4-6": Price(3, 15, 0.30),
    "claude-haiku-5-5": Price(0.10, 0.50, 0.01, long_prompt=5),
    "claude-haiku-4-5": Price(1, 5, 0.10),
}


@dataclass(frozen=True, slots=True)
class ModelFacts:
    """The defaults are the safe ones for a model that isn't known."""

    window: int = 200_000
    accepts_forcing: bool = False
    price: Price | None = None


def facts_of(model: str) -> ModelFacts:
    known = _ID.search(model)
    if known is None:
        return ModelFacts()
    version = (int(known[2]), int(known[3] or 0))
    return ModelFacts(
        window=1_000_000 if version > (4, 5) else 200_000,
        accepts_forcing=version < _FIRST_TO_REJECT_FORCING[known[1]],
        price=PRICES.get(known[0]),
    )
