"""Every standing text that the model reads, one `.txt` file each, with `$name` for what is filled in."""

from functools import cache
from pathlib import Path
from string import Template


def prompt(name: str, /, **fields: object) -> str:
    """Return the text of `name.txt` with its fields filled in."""
    return _template(name).substitute(fields).strip()


@cache
def _template(name: str) -> Template:
    return Template(Path(__file__).with_name(f"{name}.txt").read_text(encoding="utf-8"))
