"""The checks of `toolscript doctor`."""

import platform
from collections.abc import Iterator
from dataclasses import dataclass
from importlib import metadata
from time import perf_counter

from packaging.requirements import Requirement
from rich.table import Table
from rich.text import Text

from toolscript import Docker, Sandbox, ToolscriptError, __version__
from toolscript.agent.client import Client
from toolscript.backends.local import Local
from toolscript.backends.supervisor import SEE_DOCTOR
from toolscript.cli.terminal import plain
from toolscript.events import Listener
from toolscript.observe.text import seconds

_ENFORCED = {backend.name: backend.enforces for backend in (Docker, Local)}
_EXTRAS = {
    "data": "charts, polars and DuckDB",
    "documents": "tables in PDF and Word files",
    "stats": "scipy, statsmodels, scikit-learn, rapidfuzz and tabulate in programs",
    "mcp": "MCP servers and toolscript mcp",
    "search": "hybrid search",
    "sql": "SQL databases other than SQLite",
    "otel": "OpenTelemetry traces",
    "ray": "batches on Ray",
}


@dataclass(frozen=True, slots=True)
class Finding:
    name: str
    ok: bool
    detail: str


def check_backend(name: str, on_event: Listener) -> Finding:
    """Start a sandbox, and have a program in it import pandas and call a tool."""

    def echo(number: int) -> int:
        return number

    began = perf_counter()
    try:
        with Sandbox([echo], backend=name, on_event=on_event) as sandbox:
            run = sandbox.run("import pandas\nawait echo(42)")
    except ToolscriptError as error:
        return Finding(f"{name} sandbox", False, str(error).removesuffix(f" {SEE_DOCTOR}"))
    if run.value != "42":
        return Finding(f"{name} sandbox", False, f"It starts, but a program fails: {run.summary}")
    return Finding(
        f"{name} sandbox", True, f"Ran a program in {seconds(perf_counter() - began)}. {_ENFORCED[name]}"
    )


def check_installation() -> Iterator[Finding]:
    yield _check_key()
    yield Finding(
        "toolscript", True, f"{__version__}, on Python {platform.python_version()}, {platform.system()}."
    )
    package = metadata.distribution("toolscript")
    requirements = [Requirement(line) for line in package.requires or ()]
    for extra in _EXTRAS:
        needed = [r.name for r in requirements if r.marker and r.marker.evaluate({"extra": extra})]
        yield _check_extra(extra, needed)


def findings_table(findings: list[Finding]) -> Table:
    table = Table.grid(padding=(0, 2))
    for finding in findings:
        mark = Text("ok", "green") if finding.ok else Text("no", "yellow")
        table.add_row(mark, Text(finding.name, "bold"), plain(finding.detail))
    return table


def _check_key() -> Finding:
    try:
        Client(None, beta=False).check_key()
    except ToolscriptError as error:
        return Finding("API key", False, str(error))
    return Finding("API key", True, "Found. It was not tried.")


def _check_extra(extra: str, needed: list[str]) -> Finding:
    try:
        return Finding(
            f"{extra} extra", True, ", ".join(f"{name} {metadata.version(name)}" for name in needed)
        )
    except metadata.PackageNotFoundError:
        return Finding(
            f"{extra} extra", False, f"For {_EXTRAS[extra]}, run: pip install 'toolscript[{extra}]'"
        )
