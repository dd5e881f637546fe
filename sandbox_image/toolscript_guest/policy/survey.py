"""What a whole program does with its names, reached or not. Taken only once something looks wrong."""

import ast
from collections import Counter

EXITS = frozenset({"exit", "quit", "_exit", "SystemExit", "finish"})
# With any of these, a name may be bound or replaced where the syntax doesn't show it.
REBINDERS = frozenset(
    {"*", "exec", "eval", "globals", "locals", "vars", "builtins", "__builtins__", "__main__", "modules"}
    | {"setattr", "patch"}
)


class Survey:
    def __init__(self, tree: ast.Module) -> None:
        self.bound: Counter[str] = Counter()
        self.imported: Counter[str] = Counter()
        self.read: Counter[str] = Counter()
        self.assigned_attributes: set[str] = set()
        self.first_exit = float("inf")
        self.rebinds = False
        for node in ast.walk(tree):
            self._note(node)

    def _note(self, node: ast.AST) -> None:
        match node:
            case ast.Name(id=name, ctx=ast.Load()):
                self.read[name] += 1
                self._mention(name, node.lineno)
            case ast.Attribute(attr=name, ctx=ast.Load()):
                self._mention(name, node.lineno)
            case ast.Attribute(attr=name):
                self.assigned_attributes.add(name)
            case ast.alias(name=name):
                self.bound[bound_by(node)] += 1
                self.imported[bound_by(node)] += 1
                self.rebinds |= name in REBINDERS
            case ast.Name(id=name) | ast.arg(arg=name) | ast.MatchMapping(rest=str(name)):
                self.bound[name] += 1
            case _ if isinstance(defined := getattr(node, "name", None), str):
                self.bound[defined] += 1  # def, class, `except ... as`, a pattern or a type parameter

    def _mention(self, name: str, line: int) -> None:
        self.rebinds |= name in REBINDERS
        if name in EXITS:
            self.first_exit = min(self.first_exit, line)

    def binds(self, name: str, times: int) -> bool:
        """Whether the name is surely bound just so many times."""
        return not self.rebinds and self.bound[name] == times


def bound_by(alias: ast.alias) -> str:
    return alias.asname or alias.name.partition(".")[0]
