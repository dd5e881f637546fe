"""The calls that an engine is known to get wrong: an equivalent that it gets right, or else a refusal.

A call's arguments are given as text. In an equivalent, a function in lower case is not replaced again.
"""

import re

from toolscript_guest.tables.calculation.callbacks import PREFIX
from toolscript_guest.tables.calculation.engines import BETTEROFFICE, FORMUALIZER, Engine
from toolscript_guest.tables.excel.functions import names, signature_of
from toolscript_guest.tables.excel.references import TOKEN

# Excel rounds the number as it is shown, to 15 digits. These move it by about that much.
_UP, _DOWN = "({0})*1.000000000000001", "({0})*0.999999999999999"
_FOR_BOTH = {
    ("INT", 1): "int(round({0},12))",
    ("POWER", 2): "({0})^({1})",
    ("FLOOR", 2): "IF((({0})>0)*(({1})<0),#NUM!,INT(({0})/({1}))*({1}))",
    ("CEILING", 2): "IF((({0})>0)*(({1})<0),#NUM!,IF(({1})=0,0,-INT(-({0})/({1}))*({1})))",
    ("FLOOR.MATH", 2): "-CEILING(-({0}),ABS({1}))",
    ("CEILING.MATH", 2): "CEILING({0},ABS({1}))",
}
_EQUIVALENTS = {
    FORMUALIZER: {
        **_FOR_BOTH,
        ("MOD", 2): f"mod({{0}},{{1}})*{PREFIX}REMAINDER(mod({{0}},{{1}})/({{1}}))",
        ("VALUE", 1): "if(ISLOGICAL({0}),#VALUE!,({0})+0)",
        ("DATEVALUE", 1): "IF(ISTEXT({0}),INT({0}),#VALUE!)",
        ("TIMEVALUE", 1): "IF(ISTEXT({0}),MOD({0},1),#VALUE!)",
    },
    BETTEROFFICE: {
        **_FOR_BOTH,
        ("ROUND", 2): f"round({_UP},{{1}})",
        ("ROUNDDOWN", 2): f"rounddown({_UP},{{1}})",
        ("ROUNDUP", 2): f"roundup({_DOWN},{{1}})",
        ("TRUNC", 1): "ROUNDDOWN({0},0)",
        ("TRUNC", 2): "ROUNDDOWN({0},{1})",
        ("TEXT", 2): f"text(IF(ISLOGICAL({{0}}),{{0}},iferror({_UP},{{0}})),{{1}})",
    },
}
"""By function and number of arguments."""

EMPTY_ARGUMENTS = {
    **{("SEQUENCE", at): "1" for at in range(4)},
    **dict.fromkeys([("INDEX", 1), ("INDEX", 2), ("MATCH", 2), ("XLOOKUP", 4), ("XMATCH", 2)], "0"),
    **dict.fromkeys([("HLOOKUP", 3), ("VLOOKUP", 3)], "FALSE"),
    ("SUBSTITUTE", 2): '""',
    ("TEXTJOIN", 1): "TRUE",
}
"""By function and position: what Excel takes for an argument that is left empty."""

_NEED_THE_FILE = names("CELL FORMULATEXT INFO ISFORMULA SHEET SHEETS")
_LARGE_KEY = re.compile(r'[\d.^+E]+|"z+"', re.IGNORECASE)
_SPELT_LIMIT = re.compile(r'"[<>]=?(?=[^"]*\d)(?!-?[\d.]+"|>)[^"]*"')
_FORMAT_WORDS = re.compile(r'"[^"]*"|\\.|\[\$-409\]|AM/PM|A/P|General|E[-+]', re.IGNORECASE)
_FOREIGN_FORMAT = re.compile(r"[^\W\d_dmyhs]|\[\$|\*", re.IGNORECASE)
# Text between digits, fractions, padding, sections and conditions.
_ELABORATE_FORMAT = re.compile(r"[0#][^0#.,]+[0#]|[?_]|^[^dD]*;|\[[<>=]")


def equivalent(engine: Engine, function: str, arguments: list[str]) -> str:
    """Return a formula with the meaning of a call, or nothing if the call needs none."""
    if template := _EQUIVALENTS[engine].get((function, len(arguments))):
        return template.format(*(argument or "0" for argument in arguments))
    if engine is FORMUALIZER and function in ("HLOOKUP", "LOOKUP", "MATCH", "VLOOKUP"):
        return _approximate_lookup(function, arguments)
    match function, arguments:
        case "AGGREGATE", ["14" | "15" as kind, "2" | "3" | "6" | "7", array, place]:
            if engine is FORMUALIZER:
                return f'{"LARGE" if kind == "14" else "SMALL"}(index(iferror({array},""),0,0),{place})'
    return ""


def _approximate_lookup(function: str, arguments: list[str]) -> str:
    """formualizer finds nothing among errors, mixed types or unsorted values. The POSITION callback then looks."""
    required = signature_of(function).required
    is_approximate = function == "LOOKUP" or arguments[required:] in ([], ["1"], ["TRUE"])
    if len(arguments) < required or not is_approximate:
        return ""
    key, table = arguments[:2]
    keys = {"VLOOKUP": f"index({table},0,1)", "HLOOKUP": f"index({table},1,0)"}.get(function, table)
    found = f"{PREFIX}POSITION({key},{keys})"
    if function == "LOOKUP":  # Its own result can be wrong, not only missing.
        is_vector = len(arguments) == 3 or _LARGE_KEY.fullmatch(key)
        return f"index({arguments[-1]},{found})" if ":" in table and is_vector else ""
    if function != "MATCH":
        row, column = (found, arguments[2]) if function == "VLOOKUP" else (arguments[2], found)
        found = f"index({table},{row},{column})"
    return f"ifna({function.lower()}({','.join(arguments)}),{found})"


def lack(engine: Engine, function: str, arguments: list[str]) -> str:
    """Return why an engine can't be given a call, or nothing if it can."""
    if function in _NEED_THE_FILE or not (function.startswith(("_XLPM.", PREFIX)) or engine.knows(function)):
        return f"the function {function[:40]}"
    match function, arguments:
        case "INDIRECT", [address, *style] if "[" in address or style not in ([], ["TRUE"], ["1"]):
            return "INDIRECT to a table, another workbook or an R1C1 address"
        case "INDIRECT", [address] if engine is BETTEROFFICE and re.fullmatch(r'"\D+"', address):
            return "" if ":" in address else "INDIRECT to a name"
        case "TEXT", [_, quoted] if (token := TOKEN.fullmatch(quoted)) and token["text"]:
            code = _FORMAT_WORDS.sub("/", quoted[1:-1].replace('""', '"'))
            if _FOREIGN_FORMAT.search(code) or (engine is FORMUALIZER and _ELABORATE_FORMAT.search(code)):
                return "a format that TEXT lacks here"
        case (("HLOOKUP" | "MATCH" | "SEARCH" | "VLOOKUP"), [key, *_]) if engine is BETTEROFFICE:
            if any(re.search("[*?~]", token["text"] or "") for token in TOKEN.finditer(key)):
                return f"{function} with wildcards"
        case _ if (
            engine is BETTEROFFICE and function.endswith(("IF", "IFS")) and function not in ("IF", "IFS")
        ):
            if any(map(_SPELT_LIMIT.fullmatch, arguments)):
                return "a criterion that spells a date or an amount"
    return ""
