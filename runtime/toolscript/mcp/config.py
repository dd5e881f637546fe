"""The `mcpServers` JSON that Claude Desktop, Claude Code and most other clients use."""

import json
import os
import re
from collections.abc import Mapping
from pathlib import Path
from typing import Annotated, Any, Literal

from pydantic import AfterValidator, BaseModel, ConfigDict, Field, StrictBool, ValidationError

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

    type: Literal["stdio", "http", "streamable-http", "streamableHttp"] | None = None
    command: _Text | None = None
    args: list[_Text] = []
    env: dict[str, _Text] = {}
    cwd: _Text | None = None
    url: _Text | None = None
    headers: dict[str, _Text] = {}
    prefix: str = ""
    trusted: StrictBool = False
    timeout: float | None = Field(None, alias="timeoutSeconds")


def read_config(source: str | os.PathLike[str] | Mapping[str, Any]) -> dict[str, dict[str, Any]]:
    """Return the options for `MCPServer` of each server that isn't disabled, by name."""
    config = source if isinstance(source, Mapping) else _load(Path(source).expanduser())
    entries = config.get("mcpServers") if isinstance(config, Mapping) else None
    if not isinstance(entries, Mapping):
        raise UsageError('An MCP config looks like {"mcpServers": {"name": {"command": "...", "args": []}}}.')
    return {
        name: _options(name, entry)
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


def _options(name: str, raw: object) -> dict[str, Any]:
    try:
        entry = _Entry.model_validate(raw)
    except ValidationError as error:
        # Not pydantic's own text, which quotes the values, and those hold keys.
        faults = [f"{'.'.join(map(str, [name, *fault['loc']]))}: {fault['msg']}" for fault in error.errors()]
        raise UsageError(f"The MCP config is wrong at {'; '.join(faults)}.") from None
    options = entry.model_dump(exclude={"type", "args"}, exclude_defaults=True)
    if entry.command:
        options["command"] = [entry.command, *entry.args]
    return options
