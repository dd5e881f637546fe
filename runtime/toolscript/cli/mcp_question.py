"""An approval, as a form that an MCP client shows its user."""

import asyncio
from collections import Counter
from typing import Any

import mcp_types as types

from toolscript.errors import ToolError
from toolscript.toolbox.permissions import ApprovalRequest

SHOWN_CHARACTERS = 20_000


class Question:
    """All the calls now waiting. `decision` is what the approver returns."""

    def __init__(self, requests: list[ApprovalRequest]) -> None:
        self._requests = requests
        self.decision: asyncio.Future[bool | str] = asyncio.get_running_loop().create_future()

    @property
    def form(self) -> types.ElicitRequestFormParams:
        fields: dict[str, Any] = {"approve": {"type": "boolean", "title": "Allow"}}
        if any(request.effect != "destructive" for request in self._requests):
            title = "Don't ask again for these tools, unless they are destructive"
            fields["always"] = {"type": "boolean", "title": title, "default": False}
        schema = {"type": "object", "properties": fields, "required": ["approve"]}
        return types.ElicitRequestFormParams(message=self._message(), requested_schema=schema)

    def answer(self, reply: object) -> None:
        """Only an accepted form with its box ticked approves."""
        content = (
            reply.content if isinstance(reply, types.ElicitResult) and reply.action == "accept" else None
        )
        ticked = {name for name, value in (content or {}).items() if value is True}
        if not self.decision.done():
            self.decision.set_result("approve" in ticked and ("always" if "always" in ticked else True))

    def cannot_ask(self, reason: str) -> None:
        flags = " ".join(f"--allow {tool}" for tool in dict.fromkeys(r.tool for r in self._requests))
        if not self.decision.done():
            self.decision.set_exception(
                ToolError(f"{reason} The user can start `toolscript mcp` with {flags}")
            )

    def _message(self) -> str:
        counts = Counter((request.tool, request.effect) for request in self._requests)
        totals = ", ".join(f"{count:,} × {tool!r} ({effect})" for (tool, effect), count in counts.items())
        # repr escapes line breaks and control characters, so an argument can't pose as another line.
        calls = "\n".join(f"{repr(request.tool)[1:-1]} {request.arguments!r}" for request in self._requests)
        if (hidden := len(calls) - SHOWN_CHARACTERS) > 0:
            calls = f"{calls[:SHOWN_CHARACTERS]}\n[{hidden:,} more characters are not shown]"
        return f"A program wants to make these calls: {totals}.\n\n{calls}"
