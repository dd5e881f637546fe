"""The scripted model: a Messages API that checks each request and answers from a script."""

import json
import secrets
import threading
from collections.abc import Callable, Iterable
from contextlib import AbstractContextManager
from itertools import count
from typing import TYPE_CHECKING, Any

from toolscript.testing import transport
from toolscript.testing.prompt import Cache, PromptBlock, count_tokens, prompt_blocks, thinking_block
from toolscript.testing.rules import MODEL, missing_fields, violations
from toolscript.testing.script import Block, HttpError, Reply, Request, Step, blocks_of
from toolscript.testing.transport import Response, event_stream

if TYPE_CHECKING:
    import anthropic

LARGEST_REQUEST_BYTES = 32_000_000
ERROR_TYPES = {
    400: "invalid_request_error",
    401: "authentication_error",
    403: "permission_error",
    404: "not_found_error",
    413: "request_too_large",
    429: "rate_limit_error",
    529: "overloaded_error",
}


class ScriptedModel:
    """A stand-in for the Messages API that answers from a script, and refuses what the API would refuse.

    A step of a script is text, a block such as `program(code)` or `call(name, ...)`, a list of those, a `Reply`,
    an `HttpError`, or a function of the `Request` that returns one of these.

    Args:
        script: The steps, one for each request, or one function that answers every request.
        window: The context window, in tokens of four bytes each.
        thinking: Open each reply with a thinking block that is bound to the conversation, as the API does.

    Attributes:
        requests: Every `Request` that arrived, in order.
        rejections: The reason for each one that broke a rule of the API.
    """

    def __init__(
        self,
        script: Iterable[Step] | Callable[[Request], Step],
        *,
        window: int = 1_000_000,
        thinking: bool = True,
    ) -> None:
        self.requests: list[Request] = []
        self.rejections: list[str] = []
        self._script = script if callable(script) else _one_by_one(script)
        self._window = window
        self._thinking = thinking
        self._cache = Cache()
        self._ids = count(1)
        self._lock = threading.Lock()

    def client(self, **options: Any) -> "anthropic.Anthropic":
        """A real SDK client that reaches this model with no socket. `options` go to its constructor."""
        return transport.client(self.respond, options)

    def async_client(self, **options: Any) -> "anthropic.AsyncAnthropic":
        """Like `client`, for `anthropic.AsyncAnthropic`."""
        return transport.async_client(self.respond, options)

    def serve(self) -> AbstractContextManager[str]:
        """Listen on a loopback port, and give the URL for `ANTHROPIC_BASE_URL`. Any key is accepted."""
        return transport.serve(self.respond)

    def respond(self, path: str, data: bytes) -> Response:
        """Answer one POST."""
        if path != "/v1/messages":
            return _error(HttpError(404, f"The scripted model serves only /v1/messages, not {path}."))
        request = Request(json.loads(data), len(data))
        self.requests.append(request)
        if missing := missing_fields(request.body):
            self.rejections.append(f"{missing[0]}: Field required")
            return _error(HttpError(400, self.rejections[-1]))
        prompt = prompt_blocks(request.body)
        step = self._rejection(request, prompt) or self._step(request)
        if isinstance(step, HttpError):
            return _error(step)
        message = self._message(step, request.body, prompt)
        if request.body.get("stream"):
            return Response(200, "text/event-stream", event_stream(message, step.fault))
        return Response(200, "application/json", [json.dumps(message).encode()])

    def _rejection(self, request: Request, prompt: list[PromptBlock]) -> HttpError | None:
        if not MODEL.fullmatch(request.body["model"]):
            error = HttpError(404, f"model: {request.body['model']}")
        elif request.size > LARGEST_REQUEST_BYTES:
            error = HttpError(413, "The request is over 32 MB.")
        elif reason := next(violations(request.body, prompt, self._window), None):
            error = HttpError(400, reason)
        else:
            return None
        self.rejections.append(error.message)
        return error

    def _step(self, request: Request) -> Reply | HttpError:
        step: Step = self._script
        try:
            while callable(step):
                step = step(request)
        except Exception as error:
            # Raised through the transport, it would pass for a connection fault, and be retried.
            return HttpError(400, f"The script raised {error!r}")
        return step if isinstance(step, Reply | HttpError) else Reply(step)

    def _message(self, reply: Reply, body: dict[str, Any], prompt: list[PromptBlock]) -> dict[str, Any]:
        parts = [reply.content] if isinstance(reply.content, str | dict) else reply.content
        content = [self._block(part) for part in parts]
        if self._thinking:
            content.insert(0, thinking_block(prompt))
        calls = any(block["type"] == "tool_use" for block in content)
        with self._lock:
            usage = self._cache.usage(body, prompt)
        return {
            "id": f"msg_{next(self._ids):06}",
            "type": "message",
            "role": "assistant",
            "model": body["model"],
            "content": content,
            "stop_reason": reply.stop_reason or ("tool_use" if calls else "end_turn"),
            "stop_sequence": None,
            "container": reply.container and {"id": reply.container, "expires_at": "2100-01-01T00:00:00Z"},
            "usage": usage | {"output_tokens": sum(map(count_tokens, content))},
        }

    def _block(self, part: str | Block) -> Block:
        if isinstance(part, str):
            return blocks_of(part)[0]
        return {"id": f"toolu_{secrets.token_hex(12)}"} | part if part["type"] == "tool_use" else part


def _one_by_one(steps: Iterable[Step]) -> Step:
    remaining = iter(steps)
    return lambda _: next(remaining, HttpError(400, "The script has no more replies."))


def _error(error: HttpError) -> Response:
    cause = {"type": ERROR_TYPES.get(error.status, "api_error"), "message": error.message}
    extra = {"details": error.details} if error.details else {}
    body = {"type": "error", "error": cause | extra, "request_id": "req_scripted"}
    return Response(error.status, "application/json", [json.dumps(body).encode()])
