"""What the SDK's exceptions mean for a task."""

import random
import re
from contextlib import suppress

from toolscript.dispatch.retries import retry_after
from toolscript.errors import ModelError
from toolscript.observe.text import one_line

_TOO_LONG = re.compile(r"prompt is too long(?:: \d+ tokens > (\d+))?|input is too long|exceed context", re.I)
_ABOUT_A_PICTURE = re.compile(r"(?<![a-z])(image|media|pdf|document)s?(?![a-z])", re.I)
_LASTING = ("invalid_request_error", "authentication_error", "permission_error", "not_found_error")
_BUSY = ("overloaded_error", "rate_limit_error", "api_error")
_LONGEST_PAUSE = 60
_ADVICE = {
    400: "The API refused the request. Check model_options and the tools' schemas.",
    401: "The API refused the key. Check ANTHROPIC_API_KEY, or the credentials of the client.",
    402: "The API asks for payment. Check the account's billing.",
    403: "The API key may not use {model}. Check the key's permissions, or choose another model.",
    404: "The API doesn't know the model {model}. Check its spelling, and ANTHROPIC_BASE_URL if that is set.",
    429: "The API's rate or spending limit was reached, even after retries. Try later, or raise the limit.",
}


def is_too_long(error: Exception) -> bool:
    status = getattr(error, "status_code", None)
    return status == 413 or (status == 400 and _TOO_LONG.search(str(error)) is not None)


def stated_window(error: Exception) -> int | None:
    """The model's window, where a refusal of a long prompt names it."""
    found = _TOO_LONG.search(str(error))
    return int(found[1]) if found and found[1] else None


def is_about_a_picture(error: Exception) -> bool:
    """Not every cloud sends an error code, so the whole text is read, which holds the code if there is one."""
    return getattr(error, "status_code", None) == 400 and _ABOUT_A_PICTURE.search(str(error)) is not None


def refused_paths(error: Exception) -> list[str]:
    """Where in the request the blocks are that the API refused, if it says."""
    return list(getattr(getattr(error, "details", None), "paths", None) or ())


def may_pass(error: Exception) -> bool:
    """Whether an error in the middle of a stream is worth asking again."""
    return getattr(error, "type", None) not in _LASTING


def is_outage(error: Exception, *, has_answered: bool) -> bool:
    """Whether the API is busy or down, so that the same request may succeed later.

    A failed connection counts only if the API `has_answered` before. Otherwise the address is more likely wrong.
    """
    import anthropic

    if isinstance(error, anthropic.APIConnectionError):
        return has_answered and not isinstance(error, anthropic.APITimeoutError)
    if not isinstance(error, anthropic.APIStatusError):
        return False
    if error.response.headers.get("x-should-retry") == "false" or "spend_limit" in str(error.body):
        return False
    return error.status_code in (408, 429) or error.status_code >= 500 or error.type in _BUSY


def pause_after(error: Exception, usual: float) -> float | None:
    """Seconds to wait in an outage: what the API asks for, or about `usual`. None if it asks for too long a wait."""
    asked = retry_after(error)
    with suppress(AttributeError, LookupError, ValueError):
        asked = float(error.response.headers["retry-after-ms"]) / 1000  # type: ignore[attr-defined]
    if asked is None:
        return usual * random.uniform(0.75, 1.25)
    return asked if asked <= _LONGEST_PAUSE else None


def model_error(error: Exception, model: str) -> ModelError:
    import anthropic

    if isinstance(error, anthropic.APIStatusError):
        advice = _ADVICE.get(error.status_code, "The API failed, even after retries. Try again later.")
        detail = f"HTTP {error.status_code}: {error.api_message or error.message}"
    elif isinstance(error, anthropic.APIConnectionError):
        advice = "The connection to the API failed. Check the network, and ANTHROPIC_BASE_URL if that is set."
        detail = f"{error.request.url.host}: {error.__cause__ or error}"
    else:
        advice = "The request to {model} failed. Check the client and model_options."
        detail = f"{type(error).__name__}: {error}"
    return ModelError(f"{advice.format(model=model)} ({one_line(detail[:500])})")
