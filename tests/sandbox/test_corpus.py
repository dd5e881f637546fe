"""Ordinary programs print here what they print under plain CPython."""

from pathlib import Path

import pytest

from tests.programs.tools import TOOLS
from toolscript import Sandbox

PROGRAMS = sorted((Path(__file__).parents[1] / "programs").glob("[0-9]*.py"))
FORGET = """
import os as _os, shutil as _shutil
for _name in _os.listdir():
    (_shutil.rmtree if _os.path.isdir(_name) else _os.remove)(_name)
(lambda names, first: (names.clear(), names.update(first, __first__=first)))(globals(), __first__)
"""


@pytest.fixture(scope="module")
def corpus_box(backend, tmp_path_factory):
    with Sandbox(TOOLS, backend=backend, output_dir=tmp_path_factory.mktemp("out")) as box:
        box.run("__first__ = dict(globals())")
        yield box


@pytest.mark.parametrize("path", PROGRAMS, ids=lambda path: path.stem)
def test_program_prints_what_cpython_prints(corpus_box, path):
    assert corpus_box.run(FORGET).error is None
    run = corpus_box.run(path.read_text(encoding="utf-8"))
    assert run.error is None, run.summary
    assert run.stdout == path.with_suffix(".out").read_bytes().decode()
