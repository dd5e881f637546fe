"""The names that every program starts with: its tools and the helpers. Its variables persist here."""

import asyncio
import sys
import types
from collections.abc import Callable, Coroutine, Generator, Iterator, Mapping, Sequence
from typing import Any

from toolscript_guest import ask_model, tables
from toolscript_guest.requests import AlreadyDone, Exchange, Request, ToolError
from toolscript_guest.stubs import Stub, ToolFacts, encode_within
from toolscript_guest.tables.formula import Formula
from toolscript_guest.tables.reference import WORKBOOKS
from toolscript_guest.wire import frames

_WORKBOOK_HELPERS = ("view_workbook", "edit_workbook", "compare_workbooks")


class Namespace(Mapping[str, Sequence[Any]]):
    """The module `__main__`. As a mapping, it gives the spec of each tool that still has its name."""

    def __init__(self, exchange: Exchange) -> None:
        self._exchange = exchange
        self._tools: dict[str, tuple[Stub, Sequence[Any]]] = {}
        module = sys.modules["__main__"] = types.ModuleType("__main__")
        self.variables = vars(module)
        self.variables.update(
            {name: _on_first_use(name) for name in ("read_table", "write_table")},
            **{name: _on_first_use(name, WORKBOOKS) for name in _WORKBOOK_HELPERS},
            asyncio=asyncio,
            ToolError=ToolError,
            AlreadyDone=AlreadyDone,
            Formula=Formula,
            ask_model=self.ask_model,
            search_tools=self.search_tools,
            show=self.show,
            finish=self.finish,
        )

    def set_tools(self, specs: list[list[Any]], takes_paths: list[str]) -> None:
        for alias in list(self):
            del self.variables[alias]
        self._tools = {
            spec[1]: (
                Stub(self._exchange, ToolFacts(spec[0], spec[1], spec[3], spec[0] in takes_paths)),
                spec,
            )
            for spec in specs
        }
        self.variables.update({alias: stub for alias, (stub, _) in self._tools.items()})

    def ask_model(self, question: str, items: Any, returns: Any = str) -> Coroutine[Any, Any, list[Any]]:
        """Have a model answer one question about each item."""
        name = ask_model.TOOL_NAME
        tool = Stub(self._exchange, ToolFacts(name, name, writes=False, takes_paths=False))
        self._exchange.unawaited += 1  # so that the summary tells of a missing `await`, as for a tool

        async def awaited() -> list[Any]:
            self._exchange.unawaited -= 1
            return await ask_model.ask_model(tool, question, items, returns)

        return awaited()

    def search_tools(self, query: str, limit: int = 5) -> Request:
        """Find tools by what they do: a list of dicts with `tool`, `name` and `stub`, best first."""
        return Request(self._exchange, "search_tools", [frames.SEARCH, 0, str(query), int(limit)])

    def show(self, figure: Any = None) -> "_Nothing":
        """Show a figure or a picture to the model and the user."""
        from toolscript_guest.figures import to_png

        return self._tell("show", [frames.SHOW, 0, to_png(figure)])

    def finish(self, value: Any) -> "_Nothing":
        """Hand over the task's output. Raises `ToolError` if it isn't of the type asked for."""
        return self._tell("finish", [frames.FINISH, 0, value])

    def _tell(self, name: str, message: list[Any]) -> "_Nothing":
        if isinstance(problem := encode_within(self._exchange, message), str):
            raise ToolError(f"{name}: {problem}")
        Request(self._exchange, name, message).block()
        return NOTHING

    def __getitem__(self, alias: str) -> Sequence[Any]:
        stub, spec = self._tools[alias]
        if self.variables.get(alias) is not stub:
            raise KeyError(alias)
        return spec

    def __iter__(self) -> Iterator[str]:
        return (alias for alias in self._tools if alias in self)

    def __len__(self) -> int:
        return sum(1 for _ in self)

    def __bool__(self) -> bool:
        return bool(self._tools)


class _Nothing:
    """What `show` and `finish` return, so that they work with or without `await`."""

    def __await__(self) -> Generator[None, None, None]:
        yield from ()


NOTHING = _Nothing()


def _on_first_use(name: str, help_text: str | None = None) -> Callable[..., Any]:
    def helper(*positional: Any, **keywords: Any) -> Any:
        function = getattr(tables, name)
        vars(helper)["__wrapped__"], helper.__doc__ = function, help_text or function.__doc__
        return function(*positional, **keywords)

    helper.__name__ = helper.__qualname__ = name
    helper.__doc__ = (
        help_text or "See the description of run_python. Once it has been called, help() says more."
    )
    return helper
