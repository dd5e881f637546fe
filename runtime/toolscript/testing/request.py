"""One request, as a script reads it."""

import json
from dataclasses import dataclass, field
from typing import Any

Block = dict[str, Any]


@dataclass(frozen=True, slots=True)
class ToolResult:
    """One call in the conversation, with what the model was told."""

    name: str
    input: dict[str, Any]
    text: str
    is_error: bool

    def json(self) -> Any:
        return json.loads(self.text)


@dataclass(frozen=True, slots=True)
class Request:
    """The JSON `body` of one request, and its `size` in bytes."""

    body: dict[str, Any] = field(repr=False)
    size: int

    @property
    def tool_names(self) -> list[str]:
        return [tool["name"] for tool in self.body.get("tools", []) if "name" in tool]

    @property
    def may_call(self) -> bool:
        """False when `tool_choice` is none, as for a summary or a last answer."""
        return bool(self.body.get("tool_choice", {}).get("type") != "none")

    @property
    def parallel(self) -> bool:
        """Whether one reply may hold several calls."""
        return not self.body.get("tool_choice", {}).get("disable_parallel_tool_use")

    @property
    def text(self) -> str:
        """The text of the user's last turn, without its tool results."""
        return text_of([turn for turn in turns(self.body) if turn["role"] == "user"][-1]["content"])

    @property
    def results(self) -> list[ToolResult]:
        """Every tool result in the conversation, oldest first."""
        blocks = [block for turn in turns(self.body) for block in turn["content"]]
        calls = {block["id"]: block for block in blocks if block["type"] == "tool_use"}
        return [
            ToolResult(
                name=calls[block["tool_use_id"]]["name"],
                input=calls[block["tool_use_id"]]["input"],
                text=text_of(block.get("content", [])),
                is_error=block.get("is_error", False),
            )
            for block in blocks
            if block["type"] == "tool_result"
        ]

    @property
    def last_result(self) -> str:
        """The text of the newest tool result: in program mode, the summary."""
        return self.results[-1].text


def blocks_of(content: str | list[Block]) -> list[Block]:
    return [{"type": "text", "text": content}] if isinstance(content, str) else content


def text_of(content: str | list[Block]) -> str:
    return "\n".join(block["text"] for block in blocks_of(content) if block["type"] == "text")


def turns(body: dict[str, Any]) -> list[dict[str, Any]]:
    """The messages as the API reads them: blocks throughout, and neighbours of one role merged."""
    merged: list[dict[str, Any]] = []
    for message in body["messages"]:
        if not merged or merged[-1]["role"] != message["role"]:
            merged.append({"role": message["role"], "content": []})
        merged[-1]["content"] += blocks_of(message["content"])
    return merged
