"""A chain of calls, each of which needs the one before: company, share price, exchange rate.

    python examples/price_chain.py

Classic tool calling takes a round trip to the model for each link. A program takes one for them all.
The companies and their prices are made up.
"""

from dataclasses import dataclass
from decimal import Decimal

from stand_in import run_example

from toolscript import ToolError, tool

TASK = "What are 100 shares each of Example Rail, Sample Foods and Demo Optics worth, in euros?"


@dataclass
class Quote:
    price: Decimal
    currency: str


TICKERS = {"example rail": "EXRL", "sample foods": "SMPF", "demo optics": "DMOP"}
QUOTES = {
    "EXRL": Quote(Decimal("41.20"), "USD"),
    "SMPF": Quote(Decimal("12.50"), "GBP"),
    "DMOP": Quote(Decimal("3150"), "JPY"),
}
EUROS = {"EUR": Decimal(1), "USD": Decimal("0.92"), "GBP": Decimal("1.18"), "JPY": Decimal("0.0061")}


def look_up(table, key):
    if key not in table:
        raise ToolError(f"{key!r} is not one of: {', '.join(table)}.")
    return table[key]


@tool(effect="read")
def find_ticker(company: str) -> str:
    """Return a company's ticker symbol."""
    return look_up(TICKERS, company.lower())


@tool(effect="read", rate="10/s")
def get_quote(ticker: str) -> Quote:
    """Return the price of one share, in the currency of its exchange."""
    return look_up(QUOTES, ticker)


@tool(effect="read", cache=True)
def get_exchange_rate(source: str, target: str) -> Decimal:
    """Return what one unit of a currency, such as USD, is worth in another."""
    return look_up(EUROS, source) / look_up(EUROS, target)


TOOLS = [find_ticker, get_quote, get_exchange_rate]

PROGRAM = """\
import asyncio

async def worth(company):
    quote = await get_quote(await find_ticker(company))
    return 100 * quote["price"] * await get_exchange_rate(quote["currency"], "EUR")

values = await asyncio.gather(*map(worth, ["Example Rail", "Sample Foods", "Demo Optics"]))
print(f"Together: EUR {sum(values):,.2f}")
"""

if __name__ == "__main__":
    run_example(TASK, TOOLS, scripted_program=PROGRAM)
