"""The names under which tools and parameters are known to programs and to the API."""

import builtins
import keyword
import re
import unicodedata
from collections.abc import Callable, Collection, Iterable

HELPERS = frozenset(
    {
        "AlreadyDone",
        "ToolError",
        "search_tools",
        "read_table",
        "write_table",
        "edit_workbook",
        "view_workbook",
        "compare_workbooks",
        "Formula",
        "show",
        "finish",
    }
)
# Not `dir(builtins)` alone: a notebook adds names there, and an alias must not depend on where the host runs.
ADDED_BY_HOSTS = {"_", "display", "get_ipython", "execfile", "runfile"}
IN_A_PROGRAM = HELPERS | {"asyncio"} | (set(dir(builtins)) - ADDED_BY_HOSTS)
IN_THE_API = frozenset({"run_python", "search_tools", "finish"})

# Chinese, Japanese and Thai put no spaces between words.
UNSPACED = "\u0e00-\u0e7f\u3040-\u30ff\u3400-\u9fff"
WORD = re.compile(rf"[{UNSPACED}]+|[^\W\d_{UNSPACED}]+|\d+")
HUMP = re.compile(r"(?<=[a-z])(?=[A-Z])|(?<=[A-Z])(?=[A-Z][a-z]{2})")
ACCENTS = re.compile("[\u0300-\u036f]")


def words(text: str) -> list[str]:
    """Lower-case words, with `camelCase` and `snake_case` taken apart."""
    if not text.isascii():
        text = ACCENTS.sub("", unicodedata.normalize("NFKD", text))
    return WORD.findall(HUMP.sub(" ", text).casefold())


def identifier(name: str, reserved: Collection[str] = ()) -> str:
    """The Python name nearest to `name`."""
    if not (name.isascii() and name.isidentifier()):
        # Python reads identifiers in this normal form, so a program couldn't write any other.
        letters = unicodedata.normalize("NFKC", name)
        name = "".join(each if f"_{each}".isidentifier() else "_" for each in letters)
        name = name if name.isidentifier() else f"_{name}"
    if name.startswith("__"):
        name = "_" + name.lstrip("_")
    return f"{name}_" if keyword.iskeyword(name) or name in reserved else name


def program_name(name: str) -> str:
    """The Python name nearest to `name` that hides no builtin or helper."""
    return identifier(name, IN_A_PROGRAM)


def api_name(name: str) -> str:
    """The name nearest to `name` that the API accepts."""
    # Some clouds still stop at 64 characters; the rest is room for a number.
    name = re.sub(r"[^a-zA-Z0-9_-]", "_", name)
    name = name if len(name) <= 64 else name[:58]
    return f"{name}_" if name in IN_THE_API else name


class Aliases:
    """One distinct alias for each name. An alias, once given, never changes."""

    def __init__(self, nearest: Callable[[str], str], taken: Iterable[str] = ()) -> None:
        self._nearest = nearest
        self._taken = set(taken)
        self._numbers: dict[str, int] = {}
        self.of: dict[str, str] = {}
        self.names: dict[str, str] = {}

    def add(self, names: Iterable[str]) -> None:
        wanted = {name: self._nearest(name) for name in names if name not in self.of}
        # A name that needs no change keeps itself, wherever it stands in the list.
        for name in sorted(wanted, key=lambda name: name != wanted[name]):
            alias = self._free(wanted[name])
            self._taken.add(alias)
            self.of[name], self.names[alias] = alias, name

    def _free(self, wanted: str) -> str:
        alias = wanted
        while alias in self._taken:
            self._numbers[wanted] = self._numbers.get(wanted, 1) + 1
            alias = f"{wanted.removesuffix('_')}_{self._numbers[wanted]}"
        return alias
