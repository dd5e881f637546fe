"""How a whole program uses its names, in reachable code or not. Worked out only once something looks wrong."""

import ast
from collections import Counter
from collections.abc import Container

from toolscript_guest.policy.coroutine_uses import stored_in

EXITS = frozenset({"exit", "quit", "_exit", "SystemExit", "finish"})
# With any of these, a name may be bound or replaced where the syntax doesn't show it.
REBINDING_ATTRIBUTES = frozenset({"__builtins__", "modules", "setattr", "patch"})
REBINDERS = REBINDING_ATTRIBUTES | {"*", "exec", "eval", "globals", "locals", "vars", "builtins", "__main__"}
LOCKS = frozenset({"Semaphore", "BoundedSemaphore", "Lock"})
# Each of these deals with a coroutine that has no `await` before it.
TAKE_COROUTINES = frozenset(
    {"gather", "wait", "wait_for", "as_completed", "shield", "create_task", "ensure_future", "Task"}
    | {"run_until_complete", "run_coroutine_threadsafe", "send", "close", "iscoroutine", "isawaitable"}
)


class NameUsage:
    """Counts of how often each name is bound, imported and read, and facts that make a rule uncertain."""

    def __init__(self, tree: ast.Module) -> None:
        self.bound: Counter[str] = Counter()
        self.imported: Counter[str] = Counter()
        self.read: Counter[str] = Counter()
        self.assigned_attributes: set[str] = set()
        self.first_exit = float("inf")
        self.rebinds = False
        self.mentioned: set[str] = set()
        self.called: set[str] = set()
        self.async_functions: set[str] = set()
        self.awaited: list[ast.expr] = []
        self.has_handlers = False
        self._trivial_reads: Counter[str] = Counter()
        for node in ast.walk(tree):
            self._note(node)
            self._note_coroutines(node)

    def _note(self, node: ast.AST) -> None:
        match node:
            case ast.Name(id=name, ctx=ast.Load()):
                self.read[name] += 1
                self.rebinds |= name in REBINDERS
                self._mention(name, node.lineno)
            case ast.Attribute(attr=name, ctx=ast.Load()):
                self.rebinds |= name in REBINDING_ATTRIBUTES
                self._mention(name, node.lineno)
            case ast.Attribute(attr=name):
                self.assigned_attributes.add(name)
            case ast.alias(name=name):
                self.bound[bound_by(node)] += 1
                self.imported[bound_by(node)] += 1
                self.mentioned.add(name)
                self.rebinds |= name in REBINDERS
            case ast.Name(id=name) | ast.arg(arg=name) | ast.MatchMapping(rest=str(name)):
                self.bound[name] += 1
            case _ if isinstance(defined := getattr(node, "name", None), str):
                self.bound[defined] += 1  # def, class, `except ... as`, a pattern or a type parameter

    def _note_coroutines(self, node: ast.AST) -> None:
        match node:
            case ast.AsyncFunctionDef(name=name, decorator_list=[]):
                self.async_functions.add(name)
            case ast.Await(value) | ast.Call(ast.Attribute(attr="run") | ast.Name(id="run"), [value, *_]):
                self.awaited.append(value)
            case ast.Call(ast.Name(id="len"), [ast.Name(id=name)]):
                self._trivial_reads[name] += 1
            case ast.Call(func=ast.Name(id=name)):
                self.called.add(name)
            case ast.ExceptHandler() | ast.With() | ast.keyword(arg="return_exceptions"):
                self.has_handlers = True
        if isinstance(target := stored_in(node), ast.Name) and type(target.ctx) is ast.Load:
            self._trivial_reads[target.id] += 1

    def _mention(self, name: str, line: int) -> None:
        self.mentioned.add(name)
        if name in EXITS:
            self.first_exit = min(self.first_exit, line)

    @property
    def has_locks(self) -> bool:
        return not LOCKS.isdisjoint(self.mentioned)

    def takes_coroutines(self, tools: Container[str]) -> bool:
        return self.rebinds or any(name not in tools for name in TAKE_COROUTINES & self.mentioned)

    def is_used(self, name: str) -> bool:
        """Whether a variable is read, other than to add to it or count it."""
        return self.read[name] > self._trivial_reads[name]

    def binds(self, name: str, times: int) -> bool:
        """Whether the name is surely bound just so many times."""
        return not self.rebinds and self.bound[name] == times


def bound_by(alias: ast.alias) -> str:
    return alias.asname or alias.name.partition(".")[0]
