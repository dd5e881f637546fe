"""The places where a coroutine can't stand in for its result."""

import ast
from collections.abc import Sequence
from types import CoroutineType

NEED_DATA = frozenset(
    {"len", "sum", "sorted", "list", "tuple", "set", "dict", "enumerate", "zip", "any", "all", "reversed"}
    | {"min", "max", "int", "float", "round", "abs", "json.loads", "pandas.DataFrame", "json.dumps"}
)
COROUTINE_ATTRIBUTES = frozenset(dir(CoroutineType))


def needed_as_data(node: ast.AST, function: str) -> Sequence[ast.expr]:
    """The children with which `node` raises if they are coroutines. `function` is what it calls, if any."""
    match node:
        case ast.Call(args=[ast.ListComp(elt=item) | ast.GeneratorExp(elt=item)]) if function == "sum":
            return [item]
        case ast.Call(ast.Attribute(attr="extend"), [value]) | ast.AugAssign(value=value):
            return [value]
        case ast.Call(args=[first, *_]) if function in NEED_DATA:
            return () if any(keyword.arg == "default" for keyword in node.keywords) else [first]
        case ast.Attribute(value=value, attr=name):
            return () if name in COROUTINE_ATTRIBUTES or name.startswith("_") else [value]
        case ast.Subscript(value=value) | ast.Starred(value=value) | ast.For(iter=value):
            return [value]
        case ast.Assign(targets=[ast.Tuple() | ast.List()], value=value):
            return [value]
        case ast.BinOp(left=value, right=ast.Constant()) | ast.BinOp(ast.Constant(), ast.Add(), value):
            return [value]
        case ast.Compare(ops=[ast.In() | ast.NotIn()], comparators=[value]):
            return [value]
        case ast.Compare(value, [ast.Lt() | ast.LtE() | ast.Gt() | ast.GtE()], [ast.Constant()]):
            return [value]
        case ast.ListComp() | ast.SetComp() | ast.DictComp() | ast.GeneratorExp():
            return () if node.generators[0].is_async else [node.generators[0].iter]
    return ()


def discarded(node: ast.AST, function: str) -> Sequence[ast.expr]:
    """The children that `node` at most looks at, so that a coroutine there never runs."""
    match node:
        case ast.Call(args=arguments) if function == "print":
            return [each.elt if type(each) is ast.ListComp else each for each in arguments]
        case ast.Expr(value=ast.ListComp(elt=value)):
            return [value]
        case ast.Expr(value=ast.Call() as value) | ast.FormattedValue(value=value) | ast.If(test=value):
            return [value]
    return ()


def stored_in(statement: ast.AST) -> ast.expr | None:
    """Where a statement keeps the value that it works out."""
    match statement:
        case ast.Assign(targets=[target, *_]) | ast.AnnAssign(target=target) | ast.AugAssign(target=target):
            return target.value if type(target) is ast.Subscript else target
        case ast.Expr(ast.Call(ast.Attribute(value=target, attr="append" | "add" | "extend"))):
            return target
    return None
