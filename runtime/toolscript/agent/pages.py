"""Large results of direct calls, handed over a page at a time."""

import json
from collections.abc import Callable
from typing import Any

from toolscript.agent.conversation import sendable
from toolscript.errors import ToolError
from toolscript.prompts import prompt

PAGE_BYTES = 100_000
_SMALLEST_PAGE_BYTES = 2000


class Pages:
    """What one task's model has not read yet. `tool_name` is the tool that reads on.

    `hide` replaces private values before a text is cut into pages, as a value cut in two would not be found.
    """

    def __init__(
        self, tool_name: str, hide: Callable[[str], str], unread: dict[int, tuple[str, int]] | None = None
    ) -> None:
        self._room = PAGE_BYTES
        self._tool_name = tool_name
        self._hide = hide
        self.unread = unread or {}

    def begin_round(self, room: int) -> None:
        """Pages shrink when the round's results outgrow this many bytes."""
        self._room = room

    def first(self, text: str) -> str:
        return self._page(sendable(self._hide(text)), 0)

    def read(self, number: Any) -> str:
        if not isinstance(number, int) or number not in self.unread:
            raise ToolError("This task holds no such page. Use the number that the end of a result gave.")
        return self._page(*self.unread[number])

    def _page(self, text: str, start: int) -> str:
        size = min(PAGE_BYTES, max(self._room, _SMALLEST_PAGE_BYTES))
        data = text[start : start + size].encode()[:size]
        self._room -= len(data)
        page = data.decode(errors="ignore")
        end = start + len(page)
        if end == len(text):
            return page
        number = len(self.unread) + 1
        self.unread[number] = (text, end)
        arguments = json.dumps({"page": number})
        return (
            f"{page}\n{prompt('paged', end=end, total=len(text), tool=self._tool_name, arguments=arguments)}"
        )
