import asyncio
import time
from typing import Any

from toolscript import tool


async def echo(value: Any) -> Any:
    """Return the value."""
    return value


def add(a: int, b: int = 1) -> int:
    """Add two numbers."""
    return a + b


async def late(value: Any, seconds: float) -> Any:
    """Return the value after a wait."""
    await asyncio.sleep(seconds)
    return value


def nap(seconds: float) -> float:
    """Block for a while."""
    time.sleep(seconds)
    return seconds


def half(n: int) -> int:
    """Halve an even number."""
    if n % 2:
        raise ValueError(f"{n} is odd")
    return n // 2


def blob(size: int) -> bytes:
    """Return this many bytes."""
    return b"x" * size


def opaque():
    """Return what can't cross."""
    return object()


def untyped():
    """Return rows of no declared shape."""
    return [{"sku": "private-sku", "count": 3}]


def leak() -> None:
    """Fail with a credential in the message."""
    raise ConnectionError("no route to https://admin:hunter2@db.example/x?api_key=sk-123 today")


TOOLS = [
    tool(each, effect="read", retries=0) for each in (echo, add, late, nap, half, blob, opaque, untyped, leak)
]


def printed(box, code):
    run = box.run(code)
    assert run.error is None, run.summary
    return run.stdout.strip()
