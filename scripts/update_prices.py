"""Write the table of Claude's prices and windows from the installed genai-prices. Run by `make prices`.

The table ships as a small file, because importing genai-prices would add about 0.3 s to every process.
"""

import json
from datetime import UTC, datetime

import genai_prices
from genai_prices.data import providers
from genai_prices.types import TieredPrices

from toolscript.agent.pricing import TABLE, table_key

RATES = {
    "input": "input_mtok",
    "output": "output_mtok",
    "cache_read": "cache_read_mtok",
    "cache_write": "cache_write_mtok",
    "cache_write_1h": "cache_write_1h_mtok",
    "web_searches": "web_searches_kcount",
}


def tiers_of(prices):
    """One entry of rates for each size of prompt at which any rate changes."""
    rates = {ours: getattr(prices, theirs) for ours, theirs in RATES.items()}
    starts = {tier.start for rate in rates.values() if isinstance(rate, TieredPrices) for tier in rate.tiers}
    return [
        {"over": start} | {name: float(rate_at(rate, start)) for name, rate in rates.items()}
        for start in [0, *sorted(starts)]
    ]


def rate_at(rate, start):
    if not isinstance(rate, TieredPrices):
        return rate
    return [rate.base, *(tier.price for tier in rate.tiers if tier.start <= start)][-1]


def main():
    [anthropic] = [provider for provider in providers if provider.id == "anthropic"]
    now = datetime.now(UTC)
    models = {
        key: {"window": model.context_window, "tiers": tiers_of(model.get_prices(now))}
        for model in anthropic.models
        if (key := table_key(model.id))
    }
    table = {"source": f"genai-prices {genai_prices.__version__}, MIT licence", "models": models}
    TABLE.write_text(json.dumps(table, indent=1) + "\n", encoding="utf-8")


if __name__ == "__main__":
    main()
