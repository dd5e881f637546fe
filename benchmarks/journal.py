"""What a `run_dir` costs: the time of `.map` over reads, and the host's memory over a million calls."""

import asyncio
import statistics
import tempfile
from collections.abc import AsyncIterator

import psutil

from benchmarks.timing import HEADER, Row
from toolscript import arun_program_task, tool
from toolscript.events import ToolProgress
from toolscript.testing import ScriptedModel, program


@tool(effect="read")
async def price(sku: str) -> dict[str, float]:
    """Return a product's price."""
    return {"net": len(sku) * 1.25, "tax": 0.2}


async def enrich(rows: int, backend: str, *, durable: bool, **options: object) -> float:
    """The seconds that the program took."""
    model = ScriptedModel(
        [program(f"len(await price.map([{{'sku': f'A-{{n}}'}} for n in range({rows})]))"), "Done."]
    )
    with tempfile.TemporaryDirectory() as folder:
        options |= {
            "client": model.async_client(),
            "backend": backend,
            "run_dir": folder if durable else None,
        }
        (run,) = (await arun_program_task("Price them.", [price], **options)).programs
    assert run.value == str(rows), run.summary
    return run.duration


async def rows(backends: list[str]) -> AsyncIterator[Row]:
    for backend in backends:
        pairs = [
            [await enrich(100_000, backend, durable=durable) for durable in (True, False)] for _ in range(7)
        ]
        durable, plain = map(statistics.median, zip(*pairs, strict=True))
        yield Row("`.map` of 100,000 reads with a `run_dir`", backend, durable, "without", plain)


async def memory(backend: str) -> str:
    sizes = []

    def measure(event: object) -> None:
        if isinstance(event, ToolProgress):
            sizes.append((event.done, psutil.Process().memory_info().rss / 2**20))

    await enrich(1_000_000, backend, durable=True, on_event=measure)
    (first_calls, first), peak = sizes[0], max(size for _, size in sizes)
    return f"Host memory: {first:.0f} MB at {first_calls:,} journalled calls, at most {peak:.0f} MB up to 1,000,000."


async def main() -> None:
    print(await memory("docker"), HEADER, sep="\n")
    async for row in rows(["docker", "local"]):
        print(row.markdown())


if __name__ == "__main__":
    asyncio.run(main())
