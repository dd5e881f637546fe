"""The `run_python` tool as a model sees it."""

from pathlib import Path
from typing import Any

from toolscript.limits import Limits
from toolscript.prompts import prompt
from toolscript.tools.catalog import Catalog
from toolscript_guest.tables.reference import WORKBOOKS

_NAMES_SHOWN = 200


def run_python(catalog: Catalog, limits: Limits, packages: list[str], files: str = "") -> dict[str, Any]:
    """The tool's definition for the Messages API."""
    stubs = catalog.stubs()
    parts = [
        prompt(
            "run_python",
            packages=", ".join(packages),
            timeout=f"{limits.timeout:g}",
            memory_mb=limits.memory_mb,
            disk_mb=limits.disk_mb,
            summary_tokens=limits.summary_tokens,
        ),
        prompt("read_table"),
        prompt("write_table"),
        files,
        prompt("calling_tools", stubs=stubs) if stubs else "",
    ]
    return {
        "name": "run_python",
        "description": "\n\n".join(filter(None, parts)),
        "input_schema": {"type": "object", "properties": {"code": {"type": "string"}}, "required": ["code"]},
    }


def describe_files(inputs: dict[str, Path], profile: str | None) -> str:
    """The inputs for the prompt: the profile made in the sandbox or else their names, and any renaming.

    If a workbook is among them, the reference for working on one follows.
    """
    names = list(inputs)
    lines = [profile or ", ".join(map(repr, names[:_NAMES_SHOWN])) + (" …" if names[_NAMES_SHOWN:] else "")]
    renamed = {path.name for name, path in inputs.items() if Path(name).name != path.name}
    twins = [(name, path) for name, path in inputs.items() if path.name in renamed]
    lines += [f"{name!r} is the user's {path.parent.name}/{path.name}" for name, path in twins[:_NAMES_SHOWN]]
    text = prompt("input_files", files="\n".join(lines))
    has_workbook = any(name.lower().endswith((".xlsx", ".xlsm")) for name in names)
    return f"{text}\n\n{WORKBOOKS}" if has_workbook else text
