"""What a script can say."""

from collections.abc import Callable, Generator, Sequence
from dataclasses import KW_ONLY, dataclass
from typing import Any, Literal, TypeAlias

from toolscript.testing.request import Block, Request, ToolResult

Content: TypeAlias = str | Block | Sequence[str | Block]


@dataclass(frozen=True, slots=True)
class Reply:
    """A reply that needs more than its content.

    `fault` breaks the stream inside the last block: "eof" ends it quietly, "drop" loses the connection, and
    "error" sends an overloaded event. The stop reason "max_tokens" also leaves a last call unfinished.
    """

    content: Content
    _: KW_ONLY
    stop_reason: str | None = None
    fault: Literal["eof", "drop", "error"] | None = None
    container: str | None = None


@dataclass(frozen=True, slots=True)
class HttpError:
    """An error status in place of a reply. The SDK retries 429 and 5xx, here without a pause."""

    status: int
    message: str = "A scripted error."
    details: dict[str, Any] | None = None


Step: TypeAlias = "Content | Reply | HttpError | Callable[[Request], Step]"
Plan: TypeAlias = Callable[[], Generator[list[Block], list[ToolResult], str]]


def call(name: str, /, **arguments: Any) -> Block:
    """A direct call of a tool."""
    return {"type": "tool_use", "name": name, "input": arguments}


def program(code: str) -> Block:
    """A call of `run_python`."""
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
