"""The `mcpServers` JSON that Claude Desktop, Claude Code and most other clients use."""

import json
import os
import re
from collections.abc import Mapping
from pathlib import Path
from typing import Annotated, Any, Literal

from pydantic import AfterValidator, AliasChoices, BaseModel, ConfigDict, Field, StrictBool, ValidationError

from toolscript.errors import UsageError

_VARIABLE = re.compile(r"\$\{(\w+)(?::-([^}]*))?\}")


def _variable(reference: re.Match[str]) -> str:
    name, default = reference.groups()
    if name not in os.environ and default is None:
        raise ValueError(f"the environment variable {name} is not set")
    return os.environ.get(name) or default or ""


_Text = Annotated[str, AfterValidator(lambda text: _VARIABLE.sub(_variable, text))]


class _Entry(BaseModel):
    """Keys that only other clients know are ignored. So is `timeout`, whose unit differs among them."""

    model_config = ConfigDict(coerce_numbers_to_str=True)

    type: Literal["stdio", "http", "streamable-http", "streamable_http", "streamableHttp", "sse"] | None = (
        None
    )
    command: _Text | None = None
    args: list[_Text] = []
    env: dict[str, _Text] = {}
    cwd: _Text | None = None
    url: _Text | None = Field(None, validation_alias=AliasChoices("url", "serverUrl", "httpUrl"))
    headers: dict[str, _Text] = {}
    prefix: str = ""
    trusted: StrictBool = False
    timeout: float | None = Field(None, alias="timeoutSeconds")


def read_config(source: str | os.PathLike[str] | Mapping[str, Any]) -> dict[str, object]:
    """Return the entry of each server that isn't disabled, by name. Raises `UsageError`."""
    config = source if isinstance(source, Mapping) else _load(Path(source).expanduser())
    entries = config.get("mcpServers") if isinstance(config, Mapping) else None
    if not isinstance(entries, Mapping):
        raise UsageError('An MCP config looks like {"mcpServers": {"name": {"command": "...", "args": []}}}.')
    return {
        name: entry
        for name, entry in entries.items()
        if not (isinstance(entry, Mapping) and entry.get("disabled"))
    }


def _load(path: Path) -> object:
    try:
        return json.loads(path.read_bytes())
    except OSError as error:
        raise UsageError(f"The MCP config {path} can't be read: {error.strerror}.") from None
    except ValueError as error:
        raise UsageError(f"The MCP config {path} is not valid JSON: {error}.") from None


def options_of(name: str, raw: object) -> dict[str, Any]:
    """The options for `MCPServer` in one entry. Raises `UsageError`."""
    try:
        entry = _Entry.model_validate(raw)
    except ValidationError as error:
        # Not pydantic's own text, which quotes the values, and those hold keys.
        faults = [f"{'.'.join(map(str, [name, *fault['loc']]))}: {fault['msg']}" for fault in error.errors()]
        raise UsageError(f"The MCP config is wrong at {'; '.join(faults)}.") from None
    if entry.type == "sse":
        raise UsageError(
            f"The MCP config is wrong at {name}.type: the older HTTP+SSE transport is not supported. "
            'Give the server\'s streamable HTTP url, with the type "http".'
        )
    options = entry.model_dump(exclude={"type", "args"}, exclude_defaults=True)
    if entry.command:
        options["command"] = [entry.command, *entry.args]
    return options
