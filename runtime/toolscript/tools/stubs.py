"""Stubs: tools written as the typed Python signatures that the model reads."""

import re
import textwrap
from collections.abc import Container
from dataclasses import dataclass
from typing import Any

from toolscript.tools.describe.interface import Interface, Parameter
from toolscript.tools.describe.type_text import TypeText, note_on, printable
from toolscript.tools.tool import Tool

EFFECTS = {"read": "  # only reads", "write": "  # writes", "destructive": "  # writes, destructively"}


@dataclass(frozen=True)
class Stub:
    classes: dict[str, str]
    function: str


class StubWriter:
    """Writes stubs that are read together, as `str(writer)`. A class that several of them use is written once."""

    def __init__(self, aliases: Container[str]) -> None:
        self._aliases = aliases
        self._classes: dict[str, str] = {}
        self._parts: list[str] = []
        self.length = 0

    def add(self, tool: Tool, alias: str) -> None:
        avoid: set[str] = set()
        while clashes := self._clashes(stub := write_stub(tool, alias, avoid)):
            avoid |= clashes
        parts = [*(text for name, text in stub.classes.items() if name not in self._classes), stub.function]
        self._classes.update(stub.classes)
        self._parts += parts
        self.length += sum(map(len, parts))

    def _clashes(self, stub: Stub) -> set[str]:
        return {
            name
            for name, text in stub.classes.items()
            if name in self._aliases or self._classes.get(name, text) != text
        }

    def __str__(self) -> str:
        return "\n\n".join(self._parts)


def write_stub(tool: Tool, alias: str, avoid: set[str]) -> Stub:
    """The stub of one tool, whose classes take no name in `avoid`."""
    interface, types = tool.interface, TypeText(avoid)
    parameters = ", ".join(parameter_list(interface, types, alias))
    returns = types.of(interface.returns, interface.returns or {}, f"{alias} result")
    head = f"async def {alias}({parameters}) -> {returns}:"
    effect = EFFECTS.get(tool.effect or "", "")
    text = docstring(tool, alias)
    return Stub(types.classes, f"{head}{effect}\n{text}" if text else f"{head} ...{effect}")


def parameter_list(interface: Interface, types: TypeText, alias: str) -> list[str]:
    texts: list[str] = []
    after_default = False
    for each in interface.parameters:
        if "*" not in texts and (each.keyword_only or (each.required and after_default)):
            texts.append("*")
        after_default |= not each.required
        text = f"{each.alias}: {types.of(each.schema, interface.takes, f'{alias} {each.alias}')}"
        texts.append(text if each.required else f"{text} = {default_of(each)}")
    # An empty list of properties is how most schemas say "no arguments".
    said_empty = "properties" in interface.takes and interface.takes.keys() <= {
        "type",
        "properties",
        "required",
    }
    if interface.takes_others and not said_empty:
        name = "keywords"
        while name in interface.spellings:
            name += "_"
        texts.append(
            f"**{name}: {types.of(interface.takes.get('additionalProperties'), interface.takes, name)}"
        )
    return texts


def default_of(parameter: Parameter) -> str:
    text = repr(parameter.schema.get("default", ...))
    return text if "default" in parameter.schema and len(text) <= 60 else "..."


def docstring(tool: Tool, alias: str) -> str:
    parameters = tool.interface.parameters
    lines = [printable(tool.description).strip()]
    lines += [f"{each.alias}: {note}" for each in parameters if (note := note_for(each, tool.interface))]
    aliases = {each.key: each.alias for each in parameters}
    lines += [f"Example: await {alias}({call_text(example, aliases)})" for example in tool.examples]
    text = "\n".join(filter(None, lines)).replace("\\", "\\\\").replace('"""', '\\"\\"\\"')
    closing = ' """' if text.endswith('"') else '"""'
    return textwrap.indent(f'"""{text}{closing}', "    ") if text else ""


def note_for(parameter: Parameter, interface: Interface) -> str:
    """The note on a parameter. It gives the key where the alias has lost part of it, as for `DateSent<`."""
    note = note_on(parameter.schema, interface.takes)
    if parameter.alias.strip("_") == re.sub(r"[-. ]", "_", parameter.key).strip("_"):
        return note
    return f"Stands for {printable(parameter.key)!r}. {note}".strip()


def call_text(example: dict[str, Any], aliases: dict[str, str]) -> str:
    return ", ".join(f"{aliases.get(key, key)}={value!r}" for key, value in example.items())
