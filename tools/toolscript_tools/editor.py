"""Anthropic's text editor and memory tools, which Claude knows by type, confined to a folder."""

import os
import uuid
from collections.abc import Mapping
from itertools import islice
from pathlib import Path
from typing import Any

from toolscript import Rule, Tool, ToolError
from toolscript_tools.folder import Folder, split_lines

MAX_VIEW_CHARACTERS = 50_000
MAX_VIEW_ENTRIES = 1_000
_EDITOR = {"type": "text_editor_20250728", "name": "str_replace_based_edit_tool"}
_MEMORY = {"type": "memory_20250818", "name": "memory"}


def text_editor_tool(folder: str | os.PathLike[str]) -> Tool:
    """Return the text editor for `folder`. It is destructive, as its `create` overwrites."""
    files = Folder(folder)

    def edit(**call: Any) -> str:
        return _edit(files, call)

    return Tool(definition=_EDITOR, function=edit, effect="destructive", key=_identity)


def memory_tool(folder: str | os.PathLike[str]) -> Tool:
    """Return the memory tool. Claude knows `folder`, which is created if need be, as /memories."""
    Path(folder).expanduser().mkdir(mode=0o700, parents=True, exist_ok=True)
    files = Folder(folder, mount="/memories")

    def remember(**call: Any) -> str:
        match call:
            case {"command": "delete", "path": str(path)}:
                files.delete(path, folders=True)
                return f"Deleted {path}."
            case {"command": "rename", "old_path": str(path), "new_path": str(new_path)}:
                files.move(path, new_path)
                return f"Renamed {path} to {new_path}."
        return _edit(files, call, also=", delete(path), rename(old_path, new_path)")

    return Tool(definition=_MEMORY, function=remember, effect="write", key=_identity)


def allow_viewing(tool: Tool) -> Rule:
    """Return a rule that lets the editor's or the memory's `view` run unasked."""
    return Rule(tool.name, when=_is_view)


def _is_view(call: Mapping[str, Any]) -> bool:
    return call.get("command") == "view"


def _identity(call: Mapping[str, Any]) -> object:
    """No two views are equal, so a view is never answered with a kept, older result."""
    return uuid.uuid4().hex if _is_view(call) else call


def _edit(files: Folder, call: Mapping[str, Any], also: str = "") -> str:
    match {"view_range": None, "new_str": "", **call}:
        case {"command": "view", "path": str(path)} if files.is_folder(path):
            return _view_folder(files, path)
        case {"command": "view", "path": str(path), "view_range": None}:
            return _view_file(files.read(path), 1, -1)
        case {"command": "view", "path": str(path), "view_range": [int(first), int(last)]}:
            return _view_file(files.read(path), first, last)
        case {"command": "create", "path": str(path), "file_text": str(text)}:
            files.write(path, text, overwrite=True)
        case {"command": "str_replace", "path": str(path), "old_str": str(old), "new_str": str(new)}:
            files.replace(path, old, new)
        case {"command": "insert", "path": str(path), "insert_line": int(line), "insert_text": str(text)}:
            files.insert(path, line, text)
        case _:
            raise ToolError(
                "The commands are view(path, view_range), create(path, file_text), "
                f"str_replace(path, old_str, new_str), insert(path, insert_line, insert_text){also}."
            )
    return f"Saved {path}."


def _view_folder(files: Folder, path: str) -> str:
    entries = list(islice(files.walk(path, depth=2), MAX_VIEW_ENTRIES + 1))
    lines = [files.name_of(entry) + "/" * entry.is_dir() for entry in entries[:MAX_VIEW_ENTRIES]]
    if len(entries) > MAX_VIEW_ENTRIES:
        lines.append("[There is more. View one folder at a time.]")
    return "\n".join(lines) or f"{path} is empty."


def _view_file(text: str, first: int, last: int) -> str:
    lines = split_lines(text)
    if not lines:
        return "The file is empty."
    if not 1 <= first <= len(lines) or (last != -1 and last < first):
        raise ToolError(f"The file has lines 1 to {len(lines)}. view_range is [first, last]; -1 is the end.")
    chosen = lines[first - 1 : None if last == -1 else last]
    view = "".join(f"{number:6}\t{line}" for number, line in enumerate(chosen, first))
    if len(view) <= MAX_VIEW_CHARACTERS:
        return view
    return f"{view[:MAX_VIEW_CHARACTERS]}\n[Cut here. The file has {len(lines)} lines: use view_range.]"
