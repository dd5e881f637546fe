"""Ready-made tools for toolscript, each with its effect declared."""

from toolscript_tools.calculator import calculate
from toolscript_tools.clock import convert_time, current_time
from toolscript_tools.editor import allow_viewing, memory_tool, text_editor_tool
from toolscript_tools.files import file_tools
from toolscript_tools.shell import allow_commands, shell_tool
from toolscript_tools.sql import sql_tools
from toolscript_tools.web import http_tool

__all__ = [
    "allow_commands",
    "allow_viewing",
    "calculate",
    "convert_time",
    "current_time",
    "file_tools",
    "http_tool",
    "memory_tool",
    "shell_tool",
    "sql_tools",
    "text_editor_tool",
]
