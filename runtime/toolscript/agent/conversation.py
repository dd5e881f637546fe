"""One conversation: a fixed prefix and a history that only grows. All of it is JSON data."""

import json
from collections.abc import Callable, Iterable, Iterator
from dataclasses import dataclass, field, fields, replace
from typing import Any, TypeVar

from toolscript.agent.result import Mode
from toolscript.prompts import prompt
from toolscript.sandbox.summary import BYTES_PER_TOKEN
from toolscript.tools.content import Block as Block
from toolscript.tools.content import encodable
from toolscript.tools.content import text_block as text_block

T = TypeVar("T")

_IMAGE_TOKENS = 2000
_PICTURE_KINDS = ("image", "document")
_MOST_PICTURES = 100
_MOST_PICTURE_BYTES = 16_000_000
"""Bedrock takes a request of 20 MB, and the text needs the rest."""


@dataclass(frozen=True, slots=True)
class Prefix:
    """What every request of a conversation opens with, byte for byte."""

    mode: Mode = "program"
    system: str = ""
    tools: list[Block] = field(default_factory=list)


@dataclass(slots=True)
class Conversation:
    """The messages of an agent, which outlive a task. A message that has been sent is never changed."""

    prefix: Prefix = field(default_factory=Prefix)
    messages: list[dict[str, Any]] = field(default_factory=list)
    container: str | None = None
    files_text: str = ""
    """What the model has been told of input files, over all tasks."""
    fallback_reason: str | None = None
    was_stopped: bool = False
    """Whether the last task ended unfinished."""
    sent: int = 0
    """How many of the messages a request has held."""
    counted: int = 0
    counted_tokens: int = 0
    """The API's own count of the prefix and the first `counted` messages."""
    opening_tokens: int = 0
    """Its count of the first request, which compaction can't shrink."""

    def restore(self, stored: dict[str, Any]) -> None:
        """Take over the fields that a `run_dir` stored."""
        saved = replace(Conversation(**stored), prefix=Prefix(**stored["prefix"]))
        for each in fields(saved):
            setattr(self, each.name, getattr(saved, each.name))

    def copy(self) -> "Conversation":
        return replace(self, messages=list(self.messages))

    def note_files(self, text: str) -> None:
        self.files_text = "\n".join(filter(None, [self.files_text, text]))

    def note_fallback(self, reason: str) -> None:
        self.fallback_reason = reason

    def note_task_ended(self, *, finished: bool) -> None:
        self.was_stopped = not finished

    def note_sent(self) -> None:
        self.sent = len(self.messages)

    def restart(self, prefix: Prefix) -> None:
        self.prefix, self.messages = prefix, []
        self.fallback_reason = self.fallback_reason if prefix.mode == "classic" else None
        self.sent = self.counted = self.counted_tokens = self.opening_tokens = 0

    def say(self, *texts: str) -> None:
        """Add text to the user's turn."""
        self.add_user_blocks([text_block(text) for text in texts if text.strip()])

    def tell(self, note: str) -> None:
        """Add a note for the model, unless a server tool is still to answer."""
        if not self.is_mid_turn():
            self.say(note)

    def add_user_blocks(self, blocks: list[Block]) -> None:
        if not blocks:
            return
        is_open = len(self.messages) > self.sent and self.messages[-1]["role"] == "user"
        earlier = self.messages.pop()["content"] if is_open else []
        self.messages.append({"role": "user", "content": earlier + sendable(blocks)})

    def add_reply(self, content: list[Block], prompt_tokens: int, container: str | None) -> None:
        self.counted, self.counted_tokens = len(self.messages), prompt_tokens
        self.opening_tokens = self.opening_tokens or prompt_tokens
        self.container = container or self.container
        if content:
            self.messages.append({"role": "assistant", "content": content})

    def open_calls(self) -> list[Block]:
        """The calls of the last reply, while they have no results."""
        return [block for last in self.messages[-1:] for block in last["content"] if is_call(block)]

    def is_mid_turn(self) -> bool:
        """Whether a server tool is still to answer. Until it has, the API takes no text from the user."""
        blocks = [block for message in self.messages for block in message["content"]]
        started = {block["id"] for block in blocks if block["type"].endswith("_tool_use")}
        return bool(started - {block.get("tool_use_id") for block in blocks})

    def tokens(self) -> int:
        """The size of the next prompt: the API's last count, and an estimate of what came after."""
        later = self.messages[self.counted :]
        return self.counted_tokens + sum(
            _estimate(block) for message in later for block in message["content"]
        )

    def rewrite_unsent(self, change: Callable[[list[Block]], list[Block]]) -> None:
        """Change the content of the user's messages that no request has held yet."""
        for place, message in enumerate(self.messages[self.sent :], self.sent):
            if message["role"] == "user":
                self.messages[place] = message | {"content": change(message["content"])}

    def withdraw_pictures(self, paths: list[str]) -> bool:
        """Put a note in the place of pictures that the API refused: those at `paths`, or else all the newest.

        Only the last message can change, as no reply builds on it yet. Returns whether it did.
        """
        last, start = self.messages[-1], f"messages.{len(self.messages) - 1}"
        refused = {place for place, _ in _pictures_in(last["content"]) if not paths or start + place in paths}
        if refused:
            self.messages[-1] = last | {"content": list(_without(refused, last["content"]))}
        return bool(refused)


class PictureRoom:
    """How many more pictures and documents a conversation can take. The API bounds their number and bytes."""

    def __init__(self, conversation: Conversation) -> None:
        blocks = (block for message in conversation.messages for _, block in _pictures_in(message["content"]))
        self._sizes = [len(block["source"]["data"]) for block in blocks]

    @property
    def used(self) -> float:
        """As a share of the nearer limit."""
        return max(len(self._sizes) / _MOST_PICTURES, sum(self._sizes) / _MOST_PICTURE_BYTES)

    def admit(self, block: Block) -> Block:
        """The block, or a note in the place of a picture too many."""
        if block["type"] in _PICTURE_KINDS:
            self._sizes.append(len(block["source"]["data"]))
            if self.used > 1:
                self._sizes.pop()
                return text_block(prompt("no_room_for_picture"))
        return block


def tool_result(call: Block, content: list[Block], *, is_error: bool) -> Block:
    """The block that answers a `tool_use` block."""
    result = {"type": "tool_result", "tool_use_id": call["id"], "content": content}
    toolset = {"toolset_name": call["toolset_name"]} if "toolset_name" in call else {}
    return result | ({"is_error": True} if is_error else {}) | toolset


def is_call(block: Block) -> bool:
    return bool(block["type"] == "tool_use")


def sendable(value: T) -> T:
    """A copy of JSON data with lone surrogates spelt out, as no request can hold one."""
    copy: Any = value
    if isinstance(value, str):
        copy = encodable(value)
    elif isinstance(value, list):
        copy = [sendable(item) for item in value]
    elif isinstance(value, dict):
        copy = {sendable(key): sendable(item) for key, item in value.items()}
    return copy  # type: ignore[no-any-return]


def _estimate(block: Block) -> int:
    if block["type"] == "image":
        return _IMAGE_TOKENS
    if block["type"] == "tool_result":
        return sum(map(_estimate, block["content"]))
    return len(json.dumps(block, ensure_ascii=False).encode()) // BYTES_PER_TOKEN


def _pictures_in(blocks: Iterable[Block], within: str = "") -> Iterator[tuple[str, Block]]:
    for index, block in enumerate(blocks):
        if block["type"] in _PICTURE_KINDS:
            yield f"{within}.content.{index}", block
        elif block["type"] == "tool_result":
            yield from _pictures_in(block["content"], f"{within}.content.{index}")


def _without(places: set[str], blocks: Iterable[Block], within: str = "") -> Iterator[Block]:
    for index, block in enumerate(blocks):
        if (place := f"{within}.content.{index}") in places:
            yield text_block(prompt("picture_refused"))
        elif block["type"] == "tool_result":
            yield block | {"content": list(_without(places, block["content"], place))}
        else:
            yield block
