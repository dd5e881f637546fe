import sys
from pathlib import Path

import pytest

from toolscript import ToolDefinitionError
from toolscript.tools.catalog import Catalog
from toolscript.tools.tools_file import load_tools


@pytest.fixture(autouse=True)
def own_import_path(monkeypatch):
    monkeypatch.setattr(sys, "path", list(sys.path))


def names_in(source, name="some_tools.py"):
    Path(name).write_text(source)
    return list(Catalog(load_tools(name)).tools)


def test_the_public_functions_and_tools_that_it_defines():
    Path("a_neighbour.py").write_text("def theirs(): ...")
    source = """
from __future__ import annotations
import functools
from dataclasses import dataclass
from os.path import join
from a_neighbour import theirs
from anthropic import beta_tool
from toolscript import Tool, tool

@dataclass
class Row:
    id: int

def plain() -> Row: ...
async def later() -> int: ...
def _private(): ...
same = plain

@functools.cache
def cached() -> int: ...

@tool(effect="read")
def decorated() -> int: ...

@beta_tool
def from_sdk() -> str:
    "From the SDK."

raw = Tool(name="raw", description="Raw.", input_schema={"type": "object"}, function=theirs)
"""
    assert names_in(source) == ["plain", "later", "cached", "decorated", "from_sdk", "raw"]


def test_a_function_that_a_tool_wraps_is_not_offered_without_its_options():
    source = (
        'from toolscript import tool\ndef wipe(): ...\nerase = tool(effect="destructive", name="erase")(wipe)'
    )
    assert names_in(source) == ["erase"]


def test_a_tools_list_wins():
    assert names_in("def a(): ...\ndef b(): ...\nTOOLS = [b]") == ["b"]


def test_a_file_named_like_a_module_hides_nothing():
    json = sys.modules["json"]
    assert names_in("import json\ndef a(): return json.dumps(1)", "json.py") == ["a"]
    assert sys.modules["json"] is json


@pytest.mark.parametrize(
    ("source", "message"),
    [
        ("\ndef a(:", "line 2: SyntaxError"),
        ("import not_installed", "line 1: ModuleNotFoundError: .*not_installed"),
        ("def a():\n    1 / 0\na()", "line 2: ZeroDivisionError"),
        ("raise SystemExit('Set KEY.')", "Set KEY"),
        ("x = 1", "has no tools"),
        ("TOOLS = 3", "must be a list"),
    ],
)
def test_a_broken_file_says_where(source, message):
    with pytest.raises(ToolDefinitionError, match=message):
        names_in(source)
