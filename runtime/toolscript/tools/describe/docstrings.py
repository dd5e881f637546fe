"""A docstring, split into what it says of the tool and of each parameter."""

import re
from dataclasses import dataclass

HEADING = re.compile(r"(Args|Arguments|Parameters|Params|Keyword Args|Keyword Arguments):?")


@dataclass(frozen=True)
class Docstring:
    description: str
    parameters: dict[str, str]


def read_docstring(text: str) -> Docstring:
    """Read Google, NumPy, Sphinx or Epydoc style. All that isn't about a parameter stays, as written."""
    if ":" not in text and "---" not in text:
        return Docstring(text.strip(), {})
    import docstring_parser

    # The parser cleans the text again, and would take the first line's missing indent for the margin.
    found = docstring_parser.parse("\n" + text).params
    parameters = {
        each.arg_name: each.description
        for each in found
        if each.description and each.arg_name.isidentifier() and each.args[0] != "attribute"
    }
    return Docstring(without(parameters, text) if parameters else text.strip(), parameters)


def without(parameters: dict[str, str], text: str) -> str:
    """The text less the parameters' entries. The parser's own description drops sections it doesn't know."""
    names = "|".join(parameters)
    entry = re.compile(rf"[:@](param|type|arg|keyword) [^:]*\b({names}):.*")
    listed = re.compile(rf"({names})\s*(\(.*\))?\s*(:.*)?")
    kept = []
    in_section = False
    entry_indent = None
    for line in text.splitlines():
        words, indent = line.strip(), len(line) - len(line.lstrip())
        if entry_indent is not None and (indent > entry_indent or not words):
            continue
        if HEADING.fullmatch(words):
            in_section, entry_indent = True, None
        elif entry.fullmatch(words) or (in_section and listed.fullmatch(words)):
            entry_indent = indent
        elif not (in_section and set(words) == {"-"}):
            kept.append(line)
            in_section, entry_indent = in_section and indent > 0, None
    return "\n".join(kept).strip()
