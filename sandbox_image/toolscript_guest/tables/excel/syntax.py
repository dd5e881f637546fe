"""A formula as a tree of calls. Operators stay in a flat list with their operands."""

from collections.abc import Iterator
from dataclasses import dataclass

from toolscript_guest.tables.excel.references import TOKEN, Token, function_name

MAX_DEPTH = 64

OPERATORS = frozenset({"+", "-", "*", "/", "^", "&", "=", "<", ">", "<=", ">=", "<>", ":"})


class FormulaSyntaxError(Exception):
    """A formula is malformed. The message says how."""


@dataclass(frozen=True, slots=True)
class Call:
    """A function's call, or with no name a pair of brackets."""

    name: str
    opening: str
    """The text up to the bracket, with any prefix, as in "_xlfn.IFS("."""
    arguments: list["Expression"]


@dataclass(frozen=True, slots=True)
class ArrayConstant:
    text: str


Node = Call | ArrayConstant | Token
Expression = list[Node]


def parse_formula(text: str) -> Expression:
    """Parse a formula that has no leading "=".

    Raises:
        FormulaSyntaxError: Its brackets, operators or array constants are malformed.
    """
    arguments = _arguments(TOKEN.finditer(text), depth=0)
    if len(arguments) > 1:
        raise FormulaSyntaxError(", has no opening bracket")
    return arguments[0]


def sign_of(node: Node) -> str:
    """Return a node's text if it is an operator or other sign, and else nothing."""
    return "" if isinstance(node, Call | ArrayConstant) else node["sign"] or ""


def lone_token(expression: Expression) -> Token | None:
    """Return the token that is all of an expression, if one is."""
    node = expression[0] if len(expression) == 1 else None
    return None if isinstance(node, Call | ArrayConstant) else node


def calls_in(expression: Expression) -> Iterator[Call]:
    """Yield the calls at every depth."""
    for node in expression:
        if isinstance(node, Call):
            yield node
            for argument in node.arguments:
                yield from calls_in(argument)


def text_of(expression: Expression) -> str:
    """Return the text of a parsed expression."""

    def spelt(node: Node) -> str:
        if isinstance(node, Call):
            return f"{node.opening}{','.join(map(text_of, node.arguments))})"
        return node.text if isinstance(node, ArrayConstant) else node[0]

    # The space between two ranges is an operator.
    return "".join(
        " " * bool(at and not (sign_of(node) or sign_of(expression[at - 1]))) + spelt(node)
        for at, node in enumerate(expression)
    )


def _arguments(tokens: Iterator[Token], depth: int) -> list[Expression]:
    if depth > MAX_DEPTH:
        raise FormulaSyntaxError(f"it nests more than {MAX_DEPTH} levels deep; use helper cells")
    arguments: list[Expression] = [[]]
    for token in tokens:
        if token["function"] or token[0] == "(":
            name, inner = function_name(token) if token["function"] else "", _arguments(tokens, depth + 1)
            arguments[-1].append(Call(name, token[0], [] if inner == [[]] else inner))
        elif token[0] == "{":
            arguments[-1].append(_array_constant(tokens))
        elif token[0] == ",":
            arguments.append([])
        elif token[0] == ")":
            if not depth:
                raise FormulaSyntaxError(") has no opening bracket")
            break
        else:
            arguments[-1].append(token)
    else:
        if depth:
            raise FormulaSyntaxError("a bracket is never closed")
    for argument in arguments:
        _check_operators(argument)
    return arguments


def _array_constant(tokens: Iterator[Token]) -> ArrayConstant:
    rows: list[list[str]] = [[""]]
    for token in tokens:
        if token[0] == "}":
            if len(set(map(len, rows))) > 1 or any(item in ("", "-") for row in rows for item in row):
                raise FormulaSyntaxError("the rows between braces must be full, and of one length")
            return ArrayConstant("{" + ";".join(map(",".join, rows)) + "}")
        is_constant = token["text"] or token["error"] or token[0].upper() in ("TRUE", "FALSE", "-")
        if token[0] == ";":
            rows.append([""])
        elif token[0] == ",":
            rows[-1].append("")
        elif (is_constant and not rows[-1][-1]) or (token["number"] and rows[-1][-1] in ("", "-")):
            rows[-1][-1] += token[0]
        else:
            raise FormulaSyntaxError('braces hold only constants; name real cells, as in "=B2*C2"')
    raise FormulaSyntaxError("a bracket is never closed")


def _check_operators(expression: Expression) -> None:
    last = "("  # The sign before the next node, or nothing after an operand.
    for at, node in enumerate(expression):
        sign = sign_of(node)
        if sign == "@":
            raise FormulaSyntaxError(
                "@ works only in a table column, as in [@Price]; name the one cell instead"
            )
        if sign and sign not in OPERATORS | {"%"}:
            raise FormulaSyntaxError(
                f'{sign} is out of place; put commas between arguments and "double quotes" around text'
            )
        if last and sign not in ("", "+", "-"):
            is_doubled = sign == "=" and last in ("=", "(")
            raise FormulaSyntaxError("== is written =" if is_doubled else f"nothing comes before {sign}")
        if not (last or sign or _may_touch(expression[at - 1], node)):
            raise FormulaSyntaxError("two values have no operator or comma between them")
        last = "" if sign == "%" else sign
    if expression and last:
        raise FormulaSyntaxError(f"nothing follows {last}")


def _may_touch(left: Node, right: Node) -> bool:
    """Two ranges side by side mean their intersection, and brackets after a LAMBDA call it."""
    if isinstance(right, Call) and not right.name:
        return isinstance(left, Call)
    return all(
        isinstance(node, Call)
        or not (isinstance(node, ArrayConstant) or node["number"] or node["text"] or node["sign"])
        for node in (left, right)
    )
