"""Where an MCP server is: a command to start, or a URL."""

import os
from collections.abc import Mapping, Sequence
from dataclasses import dataclass, field
from pathlib import PurePath
from typing import TYPE_CHECKING
from urllib.parse import urlsplit

from toolscript.errors import UsageError

if TYPE_CHECKING:
    import httpx2


@dataclass(frozen=True)
class Command:
    """A server that is started as a child process, and spoken to over its stdin and stdout."""

    words: tuple[str, ...]
    env: Mapping[str, str] = field(repr=False)
    cwd: str | None

    @classmethod
    def checked(
        cls,
        words: Sequence[str | os.PathLike[str]],
        env: Mapping[str, str],
        cwd: str | os.PathLike[str] | None,
    ) -> "Command":
        if isinstance(words, str) or not words or not all(isinstance(w, str | os.PathLike) for w in words):
            raise UsageError("command is a list of strings, such as ['uvx', 'mcp-server-time'].")
        return cls(
            tuple(os.fspath(word) for word in words),
            _text_values("env", env),
            os.fspath(cwd) if cwd else None,
        )

    @property
    def label(self) -> str:
        """A name that shows no argument, as one may be a secret."""
        return PurePath(self.words[0]).stem


@dataclass(frozen=True)
class Endpoint:
    """A running server that speaks streamable HTTP."""

    url: str = field(repr=False)
    headers: Mapping[str, str] = field(repr=False)
    auth: "httpx2.Auth | None" = field(repr=False)

    @classmethod
    def checked(cls, url: str, headers: Mapping[str, str], auth: "httpx2.Auth | None") -> "Endpoint":
        try:
            parts = urlsplit(url)
            if parts.scheme not in ("http", "https") or not parts.hostname or parts.port == 0:
                raise ValueError
        except ValueError:
            raise UsageError("url must be a full address, such as https://example.com/mcp.") from None
        for name, value in _text_values("headers", headers).items():
            # The HTTP client's own complaint would quote the value, which is usually a token.
            if not (value.isascii() and value.isprintable() and value == value.strip()):
                raise UsageError(f"The header {name!r} must be one line of ASCII, with no space around it.")
        if auth is not None:
            import httpx2

            if not isinstance(auth, httpx2.Auth):
                raise UsageError(
                    f"auth must be an httpx2.Auth, not {type(auth).__name__}. "
                    'For a fixed token, use headers={"Authorization": "Bearer ..."}.'
                )
        return cls(url, dict(headers), auth)

    @property
    def label(self) -> str:
        return urlsplit(self.url).hostname or ""


def _text_values(option: str, values: Mapping[str, str]) -> dict[str, str]:
    for name, value in values.items():
        if not isinstance(value, str):
            raise UsageError(f"{option}[{name!r}] must be a string, not {type(value).__name__}.")
    return dict(values)
