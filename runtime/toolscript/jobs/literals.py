"""Literals in a job that are right today and wrong next month: figures and names copied from a summary, and periods."""

import ast
import json
import re
from collections.abc import Collection, Iterator, Mapping, Sequence
from dataclasses import dataclass

from toolscript.jobs.figures import Figure, Numbers, exactly, figures_in

_MONTHS = "january february march april may june july august september october november december"
_LONG = "|".join(month for month in _MONTHS.split() if month != "may")
_SHORT = "|".join(month[:3] for month in _MONTHS.split()) + "|sept"
MONTH = re.compile(rf"(?i)(?<![a-z])(?:{_LONG}|{_SHORT})(?![a-z])")
_YEAR = r"(?:19[89]\d|20\d\d)"
_PERIOD = re.compile(
    rf"(?ix)(?<![\d.,]) (?: {_YEAR}[-/._](?:0[1-9]|1[0-2]|[qw]\d+)(?:[-/._]\d\d)? | {_YEAR}[-/][1-9](?:[-/]\d\d?)?"
    rf" | {_YEAR}(?:0[1-9]|1[0-2])(?:[0-3]\d)? | {_YEAR}\ ?q[1-4] | (?:\d\d?[-/.])?\d\d?[-/]{_YEAR}"
    rf" | \d\d?\.\d\d?\.{_YEAR} | \d\d?/\d\d?/\d\d ) (?!\d)"
    rf" | (?<![a-z]) (?: {_LONG} | (?:{_SHORT}|q[1-4])[-_ ]?\d{{2,4}} | (?<=\d[-_ ])(?:{_SHORT}) ) (?![a-z])"
    rf" | ^(?:{_SHORT}|q[1-4])(?=$|\.\w+$)"
)
_IN_PROSE = re.compile(r"\b(?:May|Q[1-4]|Jan|Feb|Mar|Apr|Jun|Jul|Aug|Sept?|Oct|Nov|Dec)\b")
_DATE_MAKERS = ("date", "datetime", "Timestamp", "Period")
_DATE_PARTS = ("year", "quarter", "month", "week")
_CUTTING = ("stem", "split", "rsplit", "partition", "removeprefix", "search", "match", "findall", "splitext")
_MONTHS_IN_A_TABLE = 10
_SHORTEST_NAME = 3
_UNITS = {12, 24, 52, 60, 100, 180, 255, 360, 365, 365.25, 366, 1000, 1024, 1440, 3600, 86400}


@dataclass(frozen=True, slots=True)
class Literals:
    """`copied` has a line for each literal that a job must not hold. `periods` are its task's, or columns."""

    copied: list[str]
    periods: list[str]


class LiteralCheck:
    """Knows what the model was told, and when.

    Args:
        instructions: The task's text and the user's system prompt. What they say, a job may hold.
        input_names: A job holds these, and later files take them.
        profile: What the model was told of the inputs.
        programs: The code of each of the task's programs, and its summary.
        answer: The figures that the answer took from programs.
    """

    def __init__(
        self,
        instructions: str,
        input_names: Collection[str],
        profile: str,
        programs: Sequence[tuple[str, str]],
        answer: list[Figure],
    ) -> None:
        for name in input_names:
            instructions = instructions.replace(name, " ")
        self._instructions = instructions
        self._input_names = input_names
        self._profile = profile
        self._programs = programs
        self._history = [
            (Numbers(code), Numbers(told)) for code, told in [(instructions, profile), *programs]
        ]
        self._answer = Numbers(" ".join(figure.text for figure in answer))
        self._names_a_period = bool(_PERIOD.search(instructions) or _IN_PROSE.search(instructions))

    def of(self, code: str) -> Literals:
        """Raises `SyntaxError` for code that isn't Python."""
        tree = ast.parse(code)
        literals = [
            (node, parents) for node, parents in _constants(tree, ()) if not self._is_input(node.value)
        ]
        months = {found[:3].lower() for node, _ in literals for found in MONTH.findall(str(node.value))}
        copied, periods = list(self._names_taken_apart(tree)), list[str]()
        for node, parents in literals:
            found = self._periods(node, parents)
            if len(months) >= _MONTHS_IN_A_TABLE:
                found = [period for period in found if not period.isalpha()]
            if self._is_column(node.value):
                periods += found
                continue
            periods += filter(self._is_named_by_the_task, found)
            wrong = [period for period in found if not self._is_named_by_the_task(period)]
            wrong += () if found else (figure.text for figure in self._copied_figures(node, parents))
            copied += [f"line {node.lineno}: {text}" for text in wrong]
        return Literals(list(dict.fromkeys(copied)), list(dict.fromkeys(periods)))

    def copied_names(self, code: str, cells: Mapping[str, bool]) -> list[str]:
        """The lines that hold a name which the task found, such as that of the largest customer.

        `cells` are the inputs' texts that the answer has, and whether each is a category. A job may pick rows by
        a category, and may list any name in a dict of rules.
        """
        texts = [each for each in _constants(ast.parse(code), ()) if isinstance(each[0].value, str)]
        copied = []
        for name, is_category in cells.items():
            if len(name) >= _SHORTEST_NAME and not self._is_column(name) and self._was_told_name(name):
                uses = [(node, parents) for node, parents in texts if holds(str(node.value), name)]
                rules = [parents[-1] for node, parents in uses if not _is_output(node, parents)]
                if not any(is_category or isinstance(rule, ast.Dict) for rule in rules):
                    copied += [f"line {node.lineno}: {name}" for node, _ in uses]
        return copied

    def _was_told_name(self, name: str) -> bool:
        for code, summary in [(self._instructions, ""), *self._programs]:
            if holds(code.lower(), name.lower()):
                return False
            if holds(summary, name):
                return True
        return False

    def _is_input(self, value: object) -> bool:
        return isinstance(value, str) and value.removeprefix("./") in self._input_names

    def _names_taken_apart(self, tree: ast.Module) -> Iterator[str]:
        """A period that is cut out of an input's name is as fixed as that name."""
        variables: set[str] = set()

        def is_name(node: ast.AST) -> bool:
            match node:
                case ast.Constant(value=str(text)):
                    return self._is_input(text) and names_a_period(text)
                case ast.Call(args=[path]) if _name_of(node) == "Path":
                    return is_name(path)
            return isinstance(node, ast.Name) and node.id in variables

        for node in ast.walk(tree):
            if isinstance(node, ast.Assign) and is_name(node.value):
                variables.update(target.id for target in node.targets if isinstance(target, ast.Name))
        for node in ast.walk(tree):
            if isinstance(node, ast.Subscript | ast.Attribute | ast.Call):
                cuts = isinstance(node, ast.Subscript) or _name_of(node) in _CUTTING
                if cuts and any(map(is_name, node.args if isinstance(node, ast.Call) else [node.value])):
                    yield f"line {node.lineno}: a part of an input's name"

    def _periods(self, node: ast.Constant, parents: tuple[ast.AST, ...]) -> list[str]:
        text = str(node.value)
        if isinstance(node.value, str) and (found := _PERIOD.findall(text)):
            return found
        if part := _date_part(parents):
            is_year = re.fullmatch(_YEAR, text)
            return [text] if is_year else [f"{part} {text}"] if part in _DATE_PARTS and text.isdigit() else []
        years = (figure for figure in figures_in(text) if re.fullmatch(_YEAR, figure.text))
        return [year.text for year in years if self._was_told(year)]

    def _is_named_by_the_task(self, period: str) -> bool:
        if holds(self._instructions.lower(), period.lower()):
            return True
        year = re.search(_YEAR, period)
        if month := MONTH.search(period):
            is_named = month[0][:3].lower() in {
                each[:3].lower() for each in MONTH.findall(self._instructions)
            }
            return self._names_a_period and is_named and (year is None or year[0] in self._instructions)
        return self._names_a_period and (year is None or year[0] in self._instructions)

    def _copied_figures(self, node: ast.Constant, parents: tuple[ast.AST, ...]) -> Iterator[Figure]:
        if not isinstance(node.value, float) and _is_key(node, parents):
            return
        is_output = _is_output(node, parents)
        for figure in filter(self._was_told, figures_in(str(node.value))):
            value = figure.values[0][0]
            is_precise = len(re.sub(r"\D", "", figure.text).strip("0")) >= 3
            is_setting = value in _UNITS or isinstance(parents[-1], ast.keyword) or value in range(13)
            if (is_precise and value not in _UNITS) or (
                exactly(figure) in self._answer and (is_output or not is_setting)
            ):
                yield figure

    def _was_told(self, figure: Figure) -> bool:
        """Whether the model read this number before the user or the model itself wrote it."""
        for written, told in self._history:
            if exactly(figure) in written:
                return False
            if figure in told:
                return True
        return False

    def _is_column(self, value: object) -> bool:
        return isinstance(value, str) and f"{json.dumps(value, ensure_ascii=False)} " in self._profile


def holds(text: str, words: str) -> bool:
    """Whether a text holds these whole words."""
    return re.search(rf"(?<!\w){re.escape(words)}(?!\w)", text) is not None


def names(code: str, text: str) -> bool:
    """Whether a line of a program, comments apart, holds a column's name or a category."""
    return any(holds(line, text) for line in code.splitlines() if not line.lstrip().startswith("#"))


def names_a_period(text: str) -> bool:
    return bool(_PERIOD.search(text) or MONTH.search(text) or re.search(_YEAR, text))


def is_about(period: str, year: int, month: int) -> bool:
    """Whether a period is this month, a day in it, or the first day after it."""
    numbers = [int(digits) for digits in re.findall(rf"{_YEAR}|\d\d?", period)]
    years, others = [n for n in numbers if n > 99], [n for n in numbers if n <= 99]
    if name := MONTH.search(period):
        others = [[each[:3] for each in _MONTHS.split()].index(name[0][:3].lower()) + 1]
    elif years and numbers[0] == years[0] and others[:2] != [month % 12 + 1, 1]:
        others = others[:1]
    is_day_after = sorted(others) == [1, month % 12 + 1] and years == [year + month // 12]
    return is_day_after or (month in others and years in ([], [year]))


def _constants(
    node: ast.AST, parents: tuple[ast.AST, ...]
) -> Iterator[tuple[ast.Constant, tuple[ast.AST, ...]]]:
    """Each number and text with the nodes around it, outermost first. Docstrings and format specs are left out."""
    if isinstance(node, ast.Constant):
        if type(node.value) in (int, float, str) and not isinstance(parents[-1], ast.Expr):
            yield node, parents
        return
    for child in [node.value] if isinstance(node, ast.FormattedValue) else ast.iter_child_nodes(node):
        yield from _constants(child, (*parents, node))


def _outside_of(kinds: tuple[type, ...], parents: tuple[ast.AST, ...]) -> ast.AST:
    return next(parent for parent in reversed(parents) if not isinstance(parent, kinds))


def _name_of(node: ast.AST) -> str:
    """The last name in `a.b.c`, `a.b.c()` or `a["c"]`."""
    match node:
        case ast.Call(func=function):
            return _name_of(function)
        case (
            ast.Attribute(attr=name) | ast.Name(id=name) | ast.Subscript(slice=ast.Constant(value=str(name)))
        ):
            return name
    return ""


def _date_part(parents: tuple[ast.AST, ...]) -> str | None:
    """The part of a date that a literal is compared with, or the function that makes a date of it."""
    match _outside_of((ast.List, ast.Tuple, ast.Set, ast.keyword), parents):
        case (
            ast.Compare(left=subject, ops=[ast.Eq() | ast.In()])
            | ast.Call(func=ast.Attribute(value=subject, attr="eq" | "isin"))
        ) if _name_of(subject).lower() in _DATE_PARTS:
            return _name_of(subject).lower()
        case ast.Call() as call if _name_of(call) in _DATE_MAKERS:
            return _name_of(call)
    return None


def _is_key(node: ast.Constant, parents: tuple[ast.AST, ...]) -> bool:
    """Whether a literal picks rows, as an account's number does, and so is no figure."""
    match _outside_of((ast.List, ast.Tuple, ast.Set), parents):
        case ast.Compare(left=left, ops=[ast.Eq() | ast.In()]):
            return isinstance(left, ast.Attribute | ast.Subscript) and "shape" not in ast.unparse(left)
        case ast.Dict(keys=keys):
            return node in keys
        case ast.Call() as call:
            return _name_of(call) in ("isin", "eq", "startswith")
    return False


def _is_output(node: ast.Constant, parents: tuple[ast.AST, ...]) -> bool:
    """Whether a literal goes, as it is, to `print` or `finish`."""
    passing = (ast.JoinedStr, ast.FormattedValue, ast.List, ast.Tuple, ast.Dict, ast.keyword)
    user = _outside_of((*passing, ast.BinOp) if isinstance(node.value, str) else passing, parents)
    return isinstance(user, ast.Call) and _name_of(user) in ("print", "finish")
