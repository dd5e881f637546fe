"""Finding the code that is certain to run, with nothing around it that could catch its failure.

The body of a loop counts, since a program is written for data that is there.
"""

import ast
from collections.abc import Iterable
from functools import cached_property
from typing import Any

from toolscript_guest.policy.coroutine_uses import NEED_DATA
from toolscript_guest.policy.name_usage import NameUsage, bound_by

Function = ast.FunctionDef | ast.AsyncFunctionDef
Comprehension = ast.ListComp | ast.SetComp | ast.DictComp | ast.GeneratorExp
JUMPS = ast.Return | ast.Raise | ast.Break | ast.Continue

# Any other context manager might swallow an exception.
TRANSPARENT = frozenset(
    {"open", "asyncio.TaskGroup", "asyncio.timeout", "pandas.ExcelWriter", "tempfile.TemporaryDirectory"}
    | {"edit_workbook", "zipfile.ZipFile"}
)
AWAITING = frozenset({"asyncio.gather", "asyncio.wait_for"})


class CertainCodeVisitor:
    """Calls `examine` on each node that is certain to run.

    The `follow_` methods say which of a node's children are sure to run. The tree is never changed.
    """

    def __init__(self, tree: ast.Module) -> None:
        self.tree = tree
        self.errors: list[str] = []
        self.imports: dict[str, tuple[str, int]] = {}
        self.functions: dict[str, Function] = {}
        self.awaited: set[ast.AST] = set()
        self.consumed: set[ast.AST] = set()
        self.entry_line = 0

    @cached_property
    def usage(self) -> NameUsage:
        return NameUsage(self.tree)

    def examine(self, node: ast.AST) -> None:
        raise NotImplementedError

    def visit(self, node: ast.AST) -> None:
        if type(node) is not ast.Name and type(node) is not ast.Constant:
            getattr(self, f"follow_{type(node).__name__}", self.follow_children)(node)
            self.examine(node)

    def error(self, node: Any, info: str) -> None:
        if self.usage.first_exit >= max(node.lineno, self.entry_line):
            self.errors.append(f"line {node.lineno}: {info}")

    def dotted(self, node: ast.expr) -> str:
        """An expression's full name by this program's imports, such as "os.path.join"; else ""."""
        match node:
            case ast.Name(id=name):
                return self.imports[name][0] if name in self.imports else name
            case ast.Attribute(value=owner, attr=name):
                return f"{prefix}.{name}" if (prefix := self.dotted(owner)) else ""
            case ast.Call(func=function, args=[ast.Constant(value=str(module))]):
                return module if self.dotted(function) in ("__import__", "importlib.import_module") else ""
        return ""

    def follow_children(self, node: ast.AST) -> None:
        for child in ast.iter_child_nodes(node):
            if isinstance(child, ast.expr | ast.keyword):
                self.visit(child)

    def follow_block(self, statements: list[ast.stmt]) -> None:
        for statement in statements:
            self.visit(statement)
            if isinstance(statement, JUMPS) or contains(statement, ast.Return):
                return

    def follow_Module(self, node: ast.Module) -> None:
        for statement in node.body:
            self.entry_line = statement.lineno
            self.visit(statement)
            if type(statement) is ast.Raise:
                return

    def follow_Import(self, node: ast.Import) -> None:
        for alias in node.names:
            self.imports[bound_by(alias)] = (alias.name if alias.asname else bound_by(alias), node.lineno)

    def follow_ImportFrom(self, node: ast.ImportFrom) -> None:
        for alias in node.names:
            self.imports[bound_by(alias)] = (f"{'.' * node.level}{node.module}.{alias.name}", node.lineno)

    def follow_FunctionDef(self, node: Function) -> None:
        if not node.decorator_list:
            self.functions[node.name] = node

    follow_AsyncFunctionDef = follow_FunctionDef

    def follow_Await(self, node: ast.Await) -> None:
        self.awaited.add(node.value)
        self.visit(node.value)

    def follow_Call(self, node: ast.Call) -> None:
        name = self.dotted(node.func)
        if name == "asyncio.run" or (name in AWAITING and node in self.awaited and not keeps_errors(node)):
            self.awaited.update(unstarred(node.args))
        if name in NEED_DATA or name in AWAITING:
            self.consumed.update(each.value if type(each) is ast.Starred else each for each in node.args)
        self.follow_children(node)
        if type(node.func) is ast.Name and name in self.functions:
            self.enter(self.functions[name], node)

    def enter(self, function: Function, call: ast.Call) -> None:
        if type(function) is ast.AsyncFunctionDef and call not in self.awaited:
            return
        del self.functions[function.name]
        is_generator = any(isinstance(node, ast.Yield | ast.YieldFrom) for node in ast.walk(function))
        if not is_generator and self.usage.binds(function.name, 1):
            self.follow_block(function.body)

    def follow_If(self, node: ast.If) -> None:
        self.visit(node.test)
        if is_true(node.test):
            self.follow_block(node.body)

    def follow_While(self, node: ast.While) -> None:
        self.visit(node.test)
        if not is_empty(node.test):
            self.follow_block(node.body)

    def follow_For(self, node: ast.For) -> None:
        self.visit(node.iter)
        if not is_empty(node.iter):
            self.follow_block(node.body)

    def follow_With(self, node: ast.With | ast.AsyncWith) -> None:
        for item in node.items:
            opening = item.context_expr
            self.visit(opening)
            is_lock = type(node) is ast.AsyncWith and type(opening) is ast.Name and self.usage.has_locks
            if not is_lock and (
                type(opening) is not ast.Call or self.dotted(opening.func) not in TRANSPARENT
            ):
                return
        self.follow_block(node.body)

    follow_AsyncWith = follow_With

    def follow_Try(self, node: ast.Try) -> None:
        if not node.handlers and not any(contains(statement, JUMPS) for statement in node.finalbody):
            self.follow_block(node.body)

    def follow_ListComp(self, node: Comprehension) -> None:
        for loop in node.generators:
            self.visit(loop.iter)
            if is_empty(loop.iter) or (type(node) is ast.GeneratorExp and node not in self.consumed):
                return
            for condition in loop.ifs:
                self.visit(condition)
                if is_empty(condition):
                    return
        self.follow_children(node)

    follow_SetComp = follow_DictComp = follow_GeneratorExp = follow_ListComp

    def follow_BoolOp(self, node: ast.BoolOp) -> None:
        self.visit(node.values[0])

    def follow_Compare(self, node: ast.Compare) -> None:
        self.visit(node.left)
        self.visit(node.comparators[0])

    def follow_IfExp(self, node: ast.IfExp | ast.Assert) -> None:
        self.visit(node.test)

    follow_Assert = follow_IfExp

    def follow_AnnAssign(self, node: ast.AnnAssign) -> None:
        if node.value:
            self.visit(node.value)

    def follow_Lambda(self, node: ast.AST) -> None:
        """Its body runs later, if ever."""

    follow_TypeAlias = follow_Lambda


def contains(node: ast.AST, kind: Any) -> bool:
    """Whether a statement is of this kind or has one inside, apart from in functions that it defines."""
    if isinstance(node, ast.expr | Function):
        return False
    return isinstance(node, kind) or any(contains(child, kind) for child in ast.iter_child_nodes(node))


def is_true(test: ast.expr) -> bool:
    match test:
        case ast.Compare(ast.Name(id="__name__"), [ast.Eq()], [ast.Constant(value="__main__")]):
            return True
    return isinstance(test, ast.Constant) and bool(test.value)


def is_empty(value: ast.expr) -> bool:
    """Whether a value is false as it is written."""
    match value:
        case ast.List(elts=[]) | ast.Tuple(elts=[]) | ast.Dict(keys=[]):
            return True
        case ast.Constant(value=constant) | ast.Call(ast.Name(id="range"), [ast.Constant(value=constant)]):
            return not constant
    return False


def keeps_errors(call: ast.Call) -> bool:
    return any(keyword.arg in ("return_exceptions", None) for keyword in call.keywords)


def unstarred(arguments: list[ast.expr]) -> Iterable[ast.expr]:
    for argument in arguments:
        match argument:
            case ast.Starred(value=ast.ListComp(elt=item) | ast.GeneratorExp(elt=item)):
                yield item
            case _:
                yield argument
