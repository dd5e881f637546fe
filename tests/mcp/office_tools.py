"""A user's tools file, as noisy as they come."""

import asyncio
import os

from toolscript import tool

print("loading")
sent = []


@tool(effect="write")
def send(to: str) -> None:
    print("sending", end="")
    os.write(1, b"sending")
    sent.append(to)


@tool(effect="destructive")
def shred(name: str) -> None:
    sent.append(name)


@tool(effect="read")
def take_sent() -> list[str]:
    taken, sent[:] = list(sent), []
    return taken


@tool(effect="read", concurrency=1)
async def think() -> None:
    await asyncio.sleep(0.1)
