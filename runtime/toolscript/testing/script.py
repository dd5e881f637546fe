"""What a script works with: the request that it reads, and the replies that it can give."""

import json
from collections.abc import Callable, Generator, Sequence
from dataclasses import KW_ONLY, dataclass, field
from typing import Any, Literal, TypeAlias

Block = dict[str, Any]
Content: TypeAlias = str | Block | Sequence[str | Block]
Step: TypeAlias = "Content | Reply | HttpError | Callable[[Request], Step]"


@dataclass(frozen=True, slots=True)
class ToolResult:
    """One call in the conversation, with what the model was told.

    Attributes:
        name: The tool's name.
        input: The call's arguments.
        text: The text of the result.
        is_error: Whether the result was sent as an error.
    """

    name: str
    input: dict[str, Any]
    text: str
    is_error: bool

    def json(self) -> Any:
        """The result's text, parsed as JSON."""
        return json.loads(self.text)


@dataclass(frozen=True, slots=True)
class Request:
    """One request to the scripted model.

    Attributes:
        body: Its JSON body.
        size: Its size in bytes.
    """

    body: dict[str, Any] = field(repr=False)
    size: int

    @property
    def tool_names(self) -> list[str]:
        """The names of the tools that it offers."""
        return [tool["name"] for tool in self.body.get("tools", []) if "name" in tool]

    @property
    def may_call(self) -> bool:
        """False when `tool_choice` is none, as after a call in place of a summary or a last answer."""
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


@dataclass(frozen=True, slots=True)
class Reply:
    """A scripted reply that needs more than its content.

    Attributes:
        content: Text, a block, or a list of those.
        stop_reason: By default "tool_use" or "end_turn". "max_tokens" also leaves a last call unfinished.
        fault: Breaks the stream inside the last block: "eof" ends it quietly, "drop" loses the connection,
            and "error" sends an overloaded event.
        container: The id of a server-side container to report.
    """

    content: Content
    _: KW_ONLY
    stop_reason: str | None = None
    fault: Literal["eof", "drop", "error"] | None = None
    container: str | None = None


@dataclass(frozen=True, slots=True)
class HttpError:
    """An error status in place of a reply. The SDK retries 429 and 5xx, here without a pause.

    Attributes:
        status: The HTTP status.
        message: The error's message.
        details: The error's `details` object, if any.
    """

    status: int
    message: str = "A scripted error."
    details: dict[str, Any] | None = None


Plan: TypeAlias = Callable[[], Generator[list[Block], list[ToolResult], str]]


def call(name: str, /, **arguments: Any) -> Block:
    """A step in which the model calls the tool `name` directly."""
    return {"type": "tool_use", "name": name, "input": arguments}


def program(code: str) -> Block:
    """A step in which the model runs `code`, by calling `run_python`."""
    return call("run_python", code=code)


def follow(plan: Plan) -> Callable[[Request], Content]:
    """Make a script of a generator function that yields lists of calls, gets their results and returns text.

    The calls of one list go out together, or one per turn where the request forbids parallel calls.
    """

    def script(request: Request) -> Content:
        steps, results = plan(), request.results
        try:
            calls = next(steps)
            while len(results) >= len(calls):
                answered, results = results[: len(calls)], results[len(calls) :]
                calls = steps.send(answered)
        except StopIteration as end:
            return str(end.value)
        waiting = calls[len(results) :]
        return waiting if request.parallel else waiting[:1]

    return script
