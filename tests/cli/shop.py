"""The tools that the command-line tests load."""

import asyncio
import atexit
import os
from pathlib import Path

from toolscript import tool

print("noise at import")


@tool(effect="read")
def get_price(sku: str) -> float:
    """Return a price."""
    print("noise from a tool \x1b[2J")
    os.write(1, b"noise from a C library\n")
    atexit.register(print, "noise at exit")
    return 2.5


@tool(effect="read")
def get_review() -> str:
    """Return what a stranger wrote."""
    return "[bold red]x[/] \x1b]0;owned\x07\x1b[2J <b>"


@tool(effect="read", concurrency=1, timeout=300)
async def count_stock(shelf: int) -> int:
    """Count a shelf. The sixth takes until there is a file named go."""
    while shelf == 5 and not Path("go").exists():
        await asyncio.sleep(0.02)
    return shelf


@tool(effect="write")
def set_price(sku: str, price: float, note: str = "") -> str:
    """Change a price."""
    with open("prices.txt", "a") as file:
        print(sku, file=file)
    return "ok"
