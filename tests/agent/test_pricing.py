"""The shipped table must agree with genai-prices. When it doesn't, `make prices` writes it again."""

import typing

import anthropic
import genai_prices
import pytest

from toolscript.agent.pricing import ModelFacts, facts_of
from toolscript.agent.result import Usage

MODELS = typing.get_args(typing.get_args(anthropic.types.Model)[0])


@pytest.mark.parametrize("model", [*MODELS, "claude-sonnet-4-5", "claude-opus-4-20250514"])
@pytest.mark.parametrize("prompt", [10_000, 100_000, 100_001, 300_000])
def test_cost_and_window_are_those_of_genai_prices(model, prompt):
    facts = facts_of(model)
    usage = genai_prices.Usage(
        input_tokens=prompt,
        output_tokens=700,
        cache_read_tokens=3000,
        cache_write_tokens=2000,
        cache_write_1h_tokens=500,
        web_searches=2,
    )
    try:
        theirs = genai_prices.calc_price(usage, model, provider_id="anthropic")
    except LookupError:
        assert facts.price is None
    else:
        ours = facts.price.of(Usage(prompt - 5000, 700, 3000, 2000), 500, 2)
        assert (ours, facts.window) == (pytest.approx(float(theirs.total_price)), theirs.model.context_window)


@pytest.mark.parametrize("model", ["claude-sonnet-5-9", "claude-sonnet-5-60", "claude-opus-50", "deployment"])
def test_a_model_that_the_table_lacks_takes_nothing_from_a_neighbour(model):
    assert facts_of(model) == ModelFacts()
