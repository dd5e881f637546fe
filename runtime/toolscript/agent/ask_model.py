"""The host's side of `ask_model`: a read tool that puts one question about a batch of items to the row model.

The program's side (`toolscript_guest.ask_model`) drops blank and repeated items, and maps this tool over the
batches. So they have the dispatcher's concurrency, progress and retries. Answers are remembered by item, and
stored as each reply arrives: a later program, or a resumed task, pays for none again however it batches them.
"""

import hashlib
import json
import math
from collections.abc import Callable, Mapping
from contextlib import suppress
from dataclasses import asdict
from typing import Any

from toolscript.agent import api_errors
from toolscript.agent.answer_format import AnswerFormat
from toolscript.agent.client import Client
from toolscript.agent.conversation import sendable
from toolscript.agent.pricing import facts_of
from toolscript.agent.reply import Reader, Reply
from toolscript.agent.result import Usage
from toolscript.blocking import in_thread
from toolscript.durable.store import Store
from toolscript.errors import ToolError
from toolscript.observe.text import dollars
from toolscript.prompts import prompt
from toolscript.sandbox.summary import BYTES_PER_TOKEN
from toolscript.tools.tool import Tool
from toolscript_guest.ask_model import BATCH_ITEMS, TOOL_NAME

_MAX_TOKENS = 16_000
_TIMEOUT = 900.0
_RETRIES = 6
_OUTAGE_PAUSE = 8
_FRAMING_TOKENS_PER_ITEM = 16
"""Its key in the message, and its entry in the schema."""
_TRIES_OF_A_STREAM = 2
_MOST_FAULTS = 3
"""When requests fail for this many items of a batch, each alone, the items are not the cause."""
# The rest of `model_options`, such as thinking, is for the task's own model.
_SHARED_OPTIONS = (
    "extra_headers",
    "extra_query",
    "timeout",
    "betas",
    "inference_geo",
    "metadata",
    "service_tier",
)
_ARGUMENTS = {
    "type": "object",
    "properties": {
        "question": {"type": "string", "minLength": 1},
        "returns": {},
        "items": {"type": "array", "maxItems": BATCH_ITEMS},
        "items_left": {"type": "integer", "minimum": 0},
        "bytes_left": {"type": "integer", "minimum": 0},
    },
    "required": ["question", "returns", "items", "items_left", "bytes_left"],
}


class _RequestFailed(ToolError):
    """A request was rejected or its stream broke, perhaps because of one item."""


class Question:
    """A question with its `returns`: all that the requests of one `ask_model` have in common."""

    def __init__(self, text: str, returns: Any) -> None:
        self.format = AnswerFormat(returns)
        self.system = prompt("ask_model_system", question=text, sentinel=self.format.sentinel)
        self._digest = hashlib.blake2s(json.dumps([text, returns]).encode(), digest_size=16)

    def key_of(self, item: Any) -> bytes:
        digest = self._digest.copy()
        digest.update(json.dumps(item).encode())
        return digest.digest()

    def request(self, items: list[Any]) -> dict[str, Any]:
        """The items are the values of one JSON object, so no text in one can pass for a key or an instruction."""
        keyed = {str(number): item for number, item in enumerate(items, 1)}
        text = json.dumps(keyed, ensure_ascii=False, separators=(",", ":"))
        return sendable(
            {
                "max_tokens": _MAX_TOKENS,
                "system": self.system,
                "messages": [{"role": "user", "content": [{"type": "text", "text": text}]}],
                "output_config": {
                    "format": {"type": "json_schema", "schema": self.format.schema(list(keyed))}
                },
            }
        )

    def read(self, reply: Reply, keys: list[bytes]) -> dict[bytes, Any]:
        """The valid answers in a reply, by the items' keys."""
        answers: dict[bytes, Any] = {}
        with suppress(ValueError):
            if reply.is_whole and isinstance(given := json.loads(reply.text), dict):
                for number, key in enumerate(keys, 1):
                    with suppress(ValueError):
                        answers[key] = self.format.read(given.get(str(number)))
        return answers

    def likely_usage(self, items: int, item_bytes: int) -> Usage:
        """The tokens of one request."""
        read = (len(self.system.encode()) + item_bytes) // BYTES_PER_TOKEN + items * _FRAMING_TOKENS_PER_ITEM
        return Usage(read, items * self.format.tokens_per_answer)


class RowModel:
    """Answers one task's `ask_model` calls. `usage` is what they have cost.

    Args:
        model: The row model's id.
        client: The task's own client.
        model_options: The task's. Only those about the connection and the account are used.
        money_left: What is left of `max_cost`, in US dollars.
        spend: Hears of each cost.
        wrap: Is put around the tool's function, to hide private values.
        keep_alive: As for `Client.send`.
    """

    def __init__(
        self,
        model: str,
        client: Client,
        *,
        model_options: Mapping[str, Any] | None = None,
        money_left: Callable[[], float] = lambda: math.inf,
        spend: Callable[[float], None] = lambda cost: None,
        wrap: Callable[[Any], Any] = lambda function: function,
        keep_alive: bool = False,
    ) -> None:
        self.model = model
        self.tool = as_tool(wrap(self._answer_batch))
        self._price = facts_of(model).price
        self.usage = Usage(cost=0 if self._price else None)
        self._client = client
        self._settings = {
            key: value for key, value in (model_options or {}).items() if key in _SHARED_OPTIONS
        }
        self._money_left = money_left
        self._spend = spend
        self._wrap = wrap
        self._keep_alive = keep_alive
        self._answers: dict[bytes, Any] = {}
        self._store: Store | None = None
        self._secure: Callable[[], None] | None = None

    def record_in(self, store: Store, secure: Callable[[], None] | None = None) -> None:
        """Take up the answers in a journal, and add new ones to it. `secure` is called after each. Blocks."""
        self._store, self._secure = store, secure
        self.usage += stored_usage(store)
        for model, _, answers in store.values("answers"):
            if model == self.model:
                self._answers.update(answers)

    def replay_tool(self, on_miss: Callable[[str], None]) -> Tool:
        """An `ask_model` that sends nothing. It gives the answers so far, and fails for any other item."""

        async def replay(question: str, returns: Any, items: list[Any], **_: int) -> list[Any]:
            keys = list(map(Question(question, returns).key_of, items))
            if not all(key in self._answers for key in keys):
                on_miss(TOOL_NAME)
                raise ToolError("The task didn't ask this question, in these words, of these items.")
            return [self._answers[key] for key in keys]

        return as_tool(self._wrap(replay))

    async def _answer_batch(
        self, question: str, returns: Any, items: list[Any], items_left: int, bytes_left: int
    ) -> list[Any]:
        """`items_left` and `bytes_left` count this batch and the later ones of the same `ask_model`."""
        asked = Question(question, returns)
        keys = list(map(asked.key_of, items))
        if new := {key: item for key, item in zip(keys, items, strict=True) if key not in self._answers}:
            share = len(new) / len(items)  # Later batches are taken to have as many known items as this one.
            self._check_cost(asked, max(round(items_left * share), len(new)), round(bytes_left * share))
            faults: list[ToolError] = []
            await self._ask(asked, new, faults)
            if faults and not self._answers:
                raise faults[0]
            if failed := [key for key in new if key not in self._answers]:
                await self._keep(dict.fromkeys(failed), Usage())
        return [self._answers[key] for key in keys]

    def _check_cost(self, question: Question, items: int, item_bytes: int) -> None:
        if self._price is None:
            return
        requests = math.ceil(items / BATCH_ITEMS)
        cost = requests * self._price.of(question.likely_usage(items // requests, item_bytes // requests), 0)
        if cost > (left := self._money_left()):
            raise ToolError(
                f"Not asked: {items:,} distinct items would cost about {dollars(cost)}, and max_cost leaves "
                f"{dollars(max(left, 0))}. Ask about fewer or shorter items, or tell the user what it would cost."
            )

    async def _ask(self, question: Question, items: dict[bytes, Any], faults: list[ToolError]) -> None:
        """Items that get no valid answer are asked again in two halves, down to single items."""
        try:
            reply = await self._send(question.request(list(items.values())))
        except _RequestFailed as fault:
            faults += [fault] * (len(items) == 1)
            if len(faults) >= _MOST_FAULTS:
                raise
        else:
            await self._keep(question.read(reply, list(items)), reply.usage)
        missing = [(key, item) for key, item in items.items() if key not in self._answers]
        for half in (missing[: len(missing) // 2], missing[len(missing) // 2 :]) if len(items) > 1 else ():
            if half:
                self._check_cost(question, len(half), 0)
                await self._ask(question, dict(half), faults)

    async def _send(self, request: dict[str, Any]) -> Reply:
        """Raises `ToolError`. For a passing fault it has `retry_after`, so the dispatcher holds back all batches."""
        request = {"model": self.model} | self._settings | request
        for _ in range(_TRIES_OF_A_STREAM):
            reader, error = Reader(), None
            try:
                await self._client.send(request, reader, lambda delta: None, keep_alive=self._keep_alive)
            except Exception as caught:
                error = caught
            reply = reader.reply(self._price, error)
            if reply.stop_reason is not None:
                return reply
            if reader.opened:
                await self._keep({}, reply.usage)
            if error and api_errors.is_too_long(error):
                return Reply("model_context_window_exceeded")
            if error and (not reader.opened or api_errors.is_outage(error, has_answered=False)):
                raise self._as_tool_error(error) from error
        raise _RequestFailed("The API's replies keep breaking off.")

    def _as_tool_error(self, error: Exception) -> ToolError:
        message = str(api_errors.model_error(error, self.model))
        if api_errors.is_outage(error, has_answered=bool(self._answers)):
            return ToolError(message, retry_after=api_errors.pause_after(error, _OUTAGE_PAUSE))
        return (_RequestFailed if getattr(error, "status_code", None) == 400 else ToolError)(message)

    async def _keep(self, answers: dict[bytes, Any], usage: Usage) -> None:
        self._answers |= answers
        self.usage += usage
        self._spend(usage.cost or 0)
        if self._store is not None:
            self._store.add("answers", [self.model, asdict(usage), list(answers.items())])
            if self._secure is not None:
                await in_thread(self._secure)


def stored_usage(store: Store) -> Usage:
    """What the `ask_model` requests in a journal have used. Blocks."""
    return sum((Usage(**usage) for _, usage, _ in store.values("answers")), Usage())


def as_tool(function: Callable[..., Any]) -> Tool:
    return Tool(
        function=function,
        name=TOOL_NAME,
        input_schema=_ARGUMENTS,
        output_schema={"type": "array", "items": {"type": "string"}},
        effect="read",
        timeout=_TIMEOUT,
        retries=_RETRIES,
        callers="program",
    )


def is_row_request(request: Mapping[str, Any]) -> bool:
    """Whether `ask_model` made this request to the API. A task's own has its system prompt in blocks."""
    return isinstance(request.get("system"), str) and "output_config" in request
