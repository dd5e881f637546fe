"""The rules of the check: unavailable calls, unknown tools and parameters, and calls that are never awaited."""

import ast
import builtins
from collections.abc import Container, Iterable, Mapping, Sequence
from functools import cached_property
from typing import Any

from toolscript_guest.policy import unavailable
from toolscript_guest.policy.control_flow import CertainCodeVisitor
from toolscript_guest.policy.coroutine_uses import discarded, needed_as_data, stored_in
from toolscript_guest.policy.name_usage import bound_by

STUB_FORMS = frozenset({"", "map", "again", "again.map", "sync", "again.sync"})
PROVIDED = frozenset(
    {"search_tools", "read_table", "write_table", "edit_workbook", "Formula", "show", "finish"}
    | {"view_workbook", "compare_workbooks"}
)
MAX_LISTED = 12


class PolicyChecker(CertainCodeVisitor):
    """Collects in `errors` the reasons not to run a program. The arguments are those of `policy.check`."""

    def __init__(
        self, tree: ast.Module, source: str, tools: Mapping[str, Sequence[Any]], known: Container[str]
    ) -> None:
        super().__init__(tree)
        self.source = source
        self.tools = tools
        self.known = known
        # Calls of a tool that nothing has awaited so far, and the variables that hold one.
        self.unawaited: set[ast.expr] = set()
        self.coroutine_variables: dict[str, ast.expr] = {}

    def examine(self, node: ast.AST) -> None:
        function = ""
        if isinstance(node, ast.Call):
            function = self.dotted(node.func)
            self.check_call(node, function)
        elif isinstance(node, ast.Attribute) and unavailable.reaches_internals(node):
            self.error(node, f"`{node.attr}` {unavailable.INTERNALS}")
        elif isinstance(node, ast.Import | ast.ImportFrom):
            self.check_import(node)
        if self.unawaited:
            self.check_awaits(node, function)

    def check_import(self, node: ast.Import | ast.ImportFrom) -> None:
        for alias in node.names:
            name = alias.name if isinstance(node, ast.Import) else f"{node.module}.{alias.name}"
            module = next((each for each in unavailable.MODULES if f"{name}.".startswith(f"{each}.")), None)
            if module and not self.is_used_harmlessly(bound_by(alias), name):
                self.error(node, f"`{module}` {unavailable.MODULES[module]} Remove the import.")

    def is_used_harmlessly(self, variable: str, imported: str) -> bool:
        """Whether all that the program wants of an import works here, as `socket.inet_aton` does."""
        usage = self.usage
        if usage.bound[variable] > usage.imported[variable] or variable == "*":
            return variable != "*"
        nodes = (node for node in ast.walk(self.tree) if isinstance(node, ast.Name | ast.Attribute))
        uses = [self.dotted(node) for node in nodes if getattr(root(node), "id", None) == variable]
        uses = [use for use in uses if usage.assigned_attributes.isdisjoint(use.split("."))]
        is_wanted = bool(uses) or imported not in unavailable.MODULES
        return is_wanted and not any(
            unavailable.why_unavailable(use, self.source) for use in (imported, *uses)
        )

    def check_call(self, call: ast.Call, function: str) -> None:
        name, _, form = function.partition(".")
        if reason := unavailable.why_unavailable(function, self.source):
            self.refuse_unavailable(call, function, reason)
        elif not name or form not in STUB_FORMS or type(root(call.func)) is not ast.Name:
            return
        elif name in self.tools or name == "search_tools":
            self.check_tool_call(call, name, form)
        elif self.tools and name not in self.known and not hasattr(builtins, name):
            self.check_spelling(call, name)

    def refuse_unavailable(self, call: ast.Call, function: str, reason: str) -> None:
        start, usage = root(call.func), self.usage
        if not isinstance(start, ast.Name):
            self.error(call, f"`{function}` {reason}")
        elif (
            start.id in self.imports
            and usage.binds(start.id, usage.imported[start.id])
            and usage.assigned_attributes.isdisjoint(function.split("."))
        ):
            self.error(call, f"`{function}` (imported on line {self.imports[start.id][1]}) {reason}")

    def check_spelling(self, call: ast.Call, name: str) -> None:
        if name in self.functions or not self.is_never_bound(call):
            return
        registered = {spec[0]: alias for alias, spec in self.tools.items()}
        if meant := registered.get(name) or closest(name, self.tools):
            self.error(call, f"there is no tool `{name}`. Fix: did you mean `{meant}`?")
        elif call in self.awaited:
            few = len(self.tools) <= MAX_LISTED
            fix = f"use one of {listed(self.tools)}" if few else "find one with `await search_tools(query)`"
            self.error(call, f"there is no tool or function `{name}`. Fix: {fix}.")

    def check_tool_call(self, call: ast.Call, name: str, form: str) -> None:
        blocking, awaited = form.endswith("sync"), call in self.awaited
        if not blocking and not awaited:
            self.unawaited.add(call)
        if blocking and awaited:
            self.refuse_tool_call(call, f"`{name}.sync` returns the result itself. Fix: remove `.sync`.")
        elif name in self.tools and not form.endswith("map"):
            self.check_keywords(call, name)

    def check_keywords(self, call: ast.Call, name: str) -> None:
        accepted = self.tools[name][2]
        for keyword in call.keywords:
            if accepted is None or keyword.arg is None or keyword.arg in accepted:
                continue
            if call in self.unawaited and self.usage.has_handlers:
                return  # It raises where it is awaited.
            fix = f"use {listed(accepted)}." if accepted else "call it with no arguments."
            if meant := closest(keyword.arg, accepted):
                fix = f"did you mean `{meant}`? It takes {listed(accepted)}."
            self.refuse_tool_call(call, f"`{name}` has no parameter `{keyword.arg}`. Fix: {fix}")

    def check_awaits(self, node: ast.AST, function: str) -> None:
        match node:
            case ast.Assign([ast.Name(id=name)], value) | ast.AnnAssign(ast.Name(id=name), value=value):
                if value in self.unawaited:
                    self.coroutine_variables[name] = value
        for child in needed_as_data(node, function):
            self.check_awaited(child, function)
        for child in discarded(node, function):
            # A coroutine may be printed first and awaited later.
            if not isinstance(child, ast.Name) or self.usage.read[child.id] == 1:
                self.check_awaited(child, function)
        if isinstance(node, ast.Expr | ast.Assign | ast.AnnAssign) and self.awaits_only_in_place:
            target = stored_in(node)
            # What is only stored may be awaited by the next program.
            if target is None or (isinstance(target, ast.Name) and self.usage.is_used(target.id)):
                for call in (each for each in ast.walk(node) if isinstance(each, ast.Call)):
                    self.check_awaited(call, "")

    @cached_property
    def awaits_only_in_place(self) -> bool:
        """Whether the program has no way to run a coroutine that it didn't await where it made it."""
        usage = self.usage
        direct = {*self.tools, *usage.async_functions, "search_tools", "asyncio"}
        earlier = (name for name in usage.called - direct - PROVIDED if name in self.known)
        return not (usage.takes_coroutines(self.tools) or any(earlier)) and all(
            isinstance(value, ast.Call) and getattr(root(value.func), "id", None) in direct
            for value in usage.awaited
        )

    def check_awaited(self, value: ast.expr, consumer: str) -> None:
        if consumer in self.known:
            return
        if (
            isinstance(value, ast.Name)
            and value.id in self.coroutine_variables
            and self.usage.binds(value.id, 1)
        ):
            value = self.coroutine_variables[value.id]
        if isinstance(value, ast.Call) and value in self.unawaited and not self.usage.bound[consumer]:
            name = self.dotted(value.func)
            fix = f"write `(await {name}(...))`"
            if name in self.tools:
                fix += f", or `{name}.sync(...)` in a plain function"
            self.refuse_tool_call(value, f"`{name}(...)` is not awaited, so it never runs. Fix: {fix}.")

    def refuse_tool_call(self, call: ast.Call, info: str) -> None:
        if self.is_never_bound(call):
            self.error(call, info)

    def is_never_bound(self, call: ast.Call) -> bool:
        start = root(call.func)
        return isinstance(start, ast.Name) and start.id not in self.imports and self.usage.binds(start.id, 0)


def root(node: ast.expr) -> ast.expr:
    while isinstance(node, ast.Attribute):
        node = node.value
    return node


def closest(name: str, choices: Iterable[str]) -> str | None:
    from difflib import get_close_matches

    return next(iter(get_close_matches(name, list(choices), n=1, cutoff=0.7)), None)


def listed(names: Iterable[str]) -> str:
    return ", ".join(f"`{name}`" for name in list(names)[: 2 * MAX_LISTED])
