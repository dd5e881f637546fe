"""The pictures from `show`, as files, since a terminal can't show them."""

import os
from collections.abc import Iterator, Sequence
from pathlib import Path

from toolscript import Limits
from toolscript.sandbox.files import numbered
from toolscript.sandbox.outputs import Outputs


def save_pictures(images: Sequence[bytes], output_dir: Path | None, files: Sequence[Path]) -> list[Path]:
    """Write PNG files into `output_dir`, else beside `files`, else into a new output folder."""
    if not images:
        return []
    beside = os.path.commonpath([path.parent for path in files]) if files else None
    folder = Outputs(output_dir or beside, Limits()).folder
    folder.mkdir(parents=True, exist_ok=True)
    paths = (folder / name for name in numbered("picture.png"))
    return [_save(image, paths) for image in images]


def _save(image: bytes, paths: Iterator[Path]) -> Path:
    """Take the next path that is free, or that has this picture from an earlier run."""
    while True:
        path = next(paths)
        try:
            with path.open("xb") as file:
                file.write(image)
        except FileExistsError:
            if not path.is_file() or path.read_bytes() != image:
                continue
        return path
