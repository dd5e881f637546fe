"""One reply of the model, read from its stream."""

import time
from collections import defaultdict
from dataclasses import dataclass, field, replace
from typing import Any

import jiter

from toolscript.agent.conversation import Block, is_call, sendable
from toolscript.agent.pricing import Price
from toolscript.agent.result import StopReason, Usage
from toolscript.events import Listener, ProgramDelta, TextDelta

PROGRAM_TOOL = "run_python"

_PAUSED = ("pause_turn", "compaction")
_WHOLE = ("end_turn", "stop_sequence", "tool_use", *_PAUSED)
_ENDS_TASK: dict[str | None, StopReason] = {
    "max_tokens": "max_tokens",
    "refusal": "refusal",
    "model_context_window_exceeded": "context",
}


@dataclass(frozen=True, slots=True)
class Reply:
    """`stop_reason` is the API's, or `None` for a stream that broke."""

    stop_reason: str | None
    content: list[Block] = field(default_factory=list)
    usage: Usage = field(default_factory=Usage)
    container: str | None = None
    prompt_tokens: int = 0
    """The size of the context. `usage` sums all the steps that the server took, so it may be larger."""
    invalid_call: str | None = None
    """The tool whose arguments weren't valid JSON, if that is why the reply isn't whole."""

    @property
    def is_whole(self) -> bool:
        """Only a whole reply enters the history, so only its calls can run."""
        return self.stop_reason in _WHOLE

    @property
    def ends_turn(self) -> bool:
        return self.stop_reason not in _PAUSED and not any(map(is_call, self.content))

    @property
    def ends_task(self) -> StopReason | None:
        return _ENDS_TASK.get(self.stop_reason)

    @property
    def text(self) -> str:
        """The prose. Citations split a sentence into blocks, so only other blocks part paragraphs."""
        paragraphs = [""]
        for block in self.content if self.stop_reason != "refusal" else []:
            if block["type"] == "text":
                paragraphs[-1] += block["text"]
            else:
                paragraphs.append("")
        return "\n\n".join(filter(None, paragraphs))

    def for_history(self) -> list[Block]:
        """The content, less what the API won't take back: blank text, and thinking that leads to nothing."""
        content = [block for block in self.content if block["type"] != "text" or block["text"].strip()]
        while content and content[-1]["type"] in ("thinking", "redacted_thinking"):
            content.pop()
        return content


class Reader:
    """Follows the SDK's events for one reply, and passes on the text and the program as they arrive."""

    def __init__(self) -> None:
        self.opened = False
        self.heard_at = 0.0
        self._message: Any = None
        self._stopped = False
        self._inputs: defaultdict[int, bytes] = defaultdict(bytes)
        self._shown: defaultdict[int, int] = defaultdict(int)

    def open(self) -> None:
        """The API has accepted the request."""
        self.opened, self.heard_at = True, time.monotonic()

    def take(self, event: Any, stream: Any, emit: Listener) -> None:
        self.heard_at = time.monotonic()
        if event.type == "message_start":
            self._message = stream.current_message_snapshot
        elif event.type == "message_stop":
            self._stopped = True
        elif event.type == "text":
            emit(TextDelta(sendable(event.text)))
        elif event.type == "content_block_delta" and event.delta.type == "input_json_delta":
            self._inputs[event.index] += event.delta.partial_json.encode()
            if code := self._new_code(event.index):
                emit(ProgramDelta(code))

    def reply(self, price: Price | None, error: Exception | None = None) -> Reply:
        """What has been read, with its cost. `error` is what broke the stream, if anything did."""
        message = self._message
        if message is None:
            return Reply(None, usage=Usage(cost=0 if price else None))
        steps = getattr(message.usage, "iterations", None) or []
        compactions = [step for step in steps if step.type == "compaction"]  # not in the totals
        last = next((step for step in reversed(steps) if step.type == "message"), message.usage)
        reply = Reply(
            message.stop_reason if self._stopped else None,
            [_as_sent_back(block) for block in message.content],
            sum((_usage(counts, price) for counts in [message.usage, *compactions]), Usage()),
            message.container.id if message.container else None,
            _usage(last, None).prompt_tokens,
        )
        # The SDK raises a plain ValueError for some invalid inputs, and reads half of one as a smaller one.
        if type(error) is ValueError:
            invalid = reply.content[-1:]
        elif reply.is_whole:
            invalid = [reply.content[n] for n, data in self._inputs.items() if data and not _is_object(data)]
        else:
            invalid = []
        names = [block["name"] for block in invalid if "name" in block]
        return replace(reply, stop_reason=None, invalid_call=names[0]) if names else reply

    def _new_code(self, index: int) -> str:
        if getattr(self._message.content[index], "name", None) != PROGRAM_TOOL:
            return ""
        try:
            code = jiter.from_json(self._inputs[index], partial_mode="trailing-strings")["code"]
        except (ValueError, LookupError, TypeError):
            return ""
        new = code[self._shown[index] :] if isinstance(code, str) else ""
        self._shown[index] += len(new)
        return new


def _as_sent_back(block: Any) -> Block:
    fields = sendable(block.to_dict(warnings=False))
    return {key: value for key, value in fields.items() if value is not None}


def _is_object(data: bytes) -> bool:
    try:
        return isinstance(jiter.from_json(data, allow_inf_nan=False), dict)
    except ValueError:
        return False


def _usage(counts: Any, price: Price | None) -> Usage:
    usage = Usage(
        counts.input_tokens or 0,
        counts.output_tokens or 0,
        counts.cache_read_input_tokens or 0,
        counts.cache_creation_input_tokens or 0,
    )
    for_an_hour = getattr(counts.cache_creation, "ephemeral_1h_input_tokens", 0) or 0
    searches = getattr(getattr(counts, "server_tool_use", None), "web_search_requests", 0) or 0
    return replace(usage, cost=price.of(usage, for_an_hour, searches)) if price else usage
