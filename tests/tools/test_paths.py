import dataclasses
import os
from pathlib import Path, PurePosixPath

import pytest
from pydantic import BaseModel

from toolscript import Tool, tool


@dataclasses.dataclass
class Attachment:
    title: str
    file: Path


class Mail(BaseModel):
    attachments: list[Attachment]


@pytest.mark.parametrize(
    ("kind", "value"),
    [
        (Path, "a.csv"),
        (Path | None, "a.csv"),
        (PurePosixPath, "a.csv"),
        (os.PathLike[str], "a.csv"),
        (str | Path, "a.csv"),
        (list[str | Path], ["a.csv"]),
        (dict[Path, int], {"a.csv": 1}),
        (tuple[str, Path], ["title", "a.csv"]),
        (Mail, {"attachments": [{"title": "b.csv", "file": "a.csv"}]}),
    ],
)
def test_paths_are_found_at_any_depth(kind, value):
    def upload(note: str, what): ...

    upload.__annotations__["what"] = kind
    interface = tool(upload).interface
    assert interface.takes_paths
    assert list(interface.paths_in(interface.validate({"note": "c.csv", "what": value}))) == [Path("a.csv")]


def test_text_and_results_are_no_path_parameters():
    def find(name: str) -> Path: ...

    schema = {"properties": {"name": {"type": "string", "format": "path"}}}
    assert not tool(find).interface.takes_paths
    assert not Tool(function=find, input_schema=schema).interface.takes_paths
