"""An approval, as a form that an MCP client shows its user."""

import asyncio
from collections import Counter
from typing import Any

import mcp_types as types

from toolscript.dispatch.permissions import ApprovalRequest
from toolscript.errors import ToolError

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
        # Each tool has its share of the form, so that many harmless calls can't push another out of sight.
        share = SHOWN_CHARACTERS // len(counts)
        calls = "\n".join(self._calls_of(tool, share) for tool, _ in counts)
        return f"A program wants to make these calls: {totals}.\n\n{calls}"

    def _calls_of(self, tool: str, length: int) -> str:
        # repr escapes line breaks and control characters, so an argument can't pose as another line.
        calls = "\n".join(f"{repr(tool)[1:-1]} {r.arguments!r}" for r in self._requests if r.tool == tool)
        hidden = len(calls) - length
        return f"{calls[:length]}\n[{hidden:,} more characters are not shown]" if hidden > 0 else calls
