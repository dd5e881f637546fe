"""Tools for the text files of one folder."""

import os
from fnmatch import fnmatchcase

from typing_extensions import TypedDict

from toolscript import Tool, tool
from toolscript_tools.folder import Folder


class FileEntry(TypedDict):
    path: str
    size: int


def file_tools(folder: str | os.PathLike[str], *, read_only: bool = False) -> list[Tool]:
    """Return tools that list, read, write, edit, move and delete files under `folder`, and nowhere else."""
    files = Folder(folder)

    @tool(effect="read")
    def list_files(path: str = ".", pattern: str = "*") -> list[FileEntry]:
        """List the files in the user's folder, at any depth, whose name or path matches a glob such as *.md."""
        named = ((files.name_of(entry), entry) for entry in files.walk(path) if entry.is_file())
        return [
            FileEntry(path=name, size=entry.stat().st_size)
            for name, entry in named
            if any(fnmatchcase(text, pattern.removeprefix("**/")) for text in (name, entry.name))
        ]

    @tool(effect="read")
    def read_file(path: str) -> str:
        """Return the text of a file in the user's folder."""
        return files.read(path)

    @tool(effect="write")
    def write_file(path: str, text: str) -> None:
        """Create a text file in the user's folder. It never overwrites one."""
        files.write(path, text, overwrite=False)

    @tool(effect="write")
    def edit_file(path: str, old: str, new: str) -> None:
        """Replace text that occurs exactly once in a file in the user's folder."""
        files.replace(path, old, new)

    @tool(effect="write")
    def move_file(path: str, new_path: str) -> None:
        """Move or rename a file in the user's folder. It never overwrites one."""
        files.move(path, new_path)

    @tool(effect="destructive")
    def delete_file(path: str) -> None:
        """Delete one file from the user's folder."""
        files.delete(path, folders=False)

    reading: list[Tool] = [list_files, read_file]
    return reading if read_only else [*reading, write_file, edit_file, move_file, delete_file]
