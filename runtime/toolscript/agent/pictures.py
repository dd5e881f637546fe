"""The pictures and documents in a conversation. The API bounds how many one request holds, and their bytes."""

from collections.abc import Iterable, Iterator

from toolscript.agent.conversation import Block, Conversation, text_block
from toolscript.prompts import prompt

_MOST = 100
_MOST_BYTES = 16_000_000
"""Bedrock takes a request of 20 MB, and the text needs the rest."""
_KINDS = ("image", "document")


class Room:
    """What a conversation can still take."""

    def __init__(self, conversation: Conversation) -> None:
        self._sizes = [
            _size(block) for message in conversation.messages for _, block in _pictures_in(message["content"])
        ]

    @property
    def used(self) -> float:
        """As a share of the nearer limit."""
        return max(len(self._sizes) / _MOST, sum(self._sizes) / _MOST_BYTES)

    def admit(self, block: Block) -> Block:
        """The block, or a note in the place of a picture too many."""
        if block["type"] in _KINDS:
            self._sizes.append(_size(block))
            if self.used > 1:
                self._sizes.pop()
                return text_block(prompt("no_room_for_picture"))
        return block


def withdraw(conversation: Conversation, paths: list[str]) -> bool:
    """Put a note in the place of pictures that the API refused: those at `paths`, or else all the newest.

    Only the last message can change, as no reply builds on it yet. Says whether it did.
    """
    last = conversation.messages[-1]
    start = f"messages.{len(conversation.messages) - 1}"
    refused = {place for place, _ in _pictures_in(last["content"]) if not paths or start + place in paths}
    if refused:
        conversation.messages[-1] = last | {"content": list(_without(refused, last["content"]))}
    return bool(refused)


def _pictures_in(blocks: Iterable[Block], within: str = "") -> Iterator[tuple[str, Block]]:
    for index, block in enumerate(blocks):
        if block["type"] in _KINDS:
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


def _size(block: Block) -> int:
    return len(block["source"]["data"])
