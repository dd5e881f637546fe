"""Programmatic tool calling for Claude: real CPython in a sandbox, with your tools on the host."""

from importlib import import_module
from typing import TYPE_CHECKING, Any

from toolscript.version import __version__ as __version__

if TYPE_CHECKING:
    from toolscript.agent.agent import Agent, arun_program_task, run_program_task
    from toolscript.agent.compare import Comparison, compare_modes
    from toolscript.agent.options import AgentOptions
    from toolscript.agent.result import Result, Usage
    from toolscript.backends.docker import Docker
    from toolscript.batch.run import arun_batch, run_batch
    from toolscript.dispatch.permissions import ApprovalRequest, Permissions, Rule
    from toolscript.dispatch.stats import Calls
    from toolscript.errors import (
        AlreadyDone,
        ImageBuildError,
        InputFileError,
        JournalError,
        MissingExtra,
        ModelError,
        OutputError,
        SandboxUnavailable,
        ServerError,
        ToolDefinitionError,
        ToolError,
        ToolscriptError,
        UsageError,
        WorkerLost,
    )
    from toolscript.limits import Limits
    from toolscript.mcp import MCPServer
    from toolscript.observe.metrics import Metrics
    from toolscript.sandbox.execution import Execution, ProgramError
    from toolscript.sandbox.pool import Pool
    from toolscript.sandbox.sandbox import Sandbox
    from toolscript.tools.image import Image
    from toolscript.tools.tool import Tool, ToolOptions, tool

# Names load on first use, so that `import toolscript` pays for none of anthropic, pydantic or docker.
_MODULES = {
    "agent.agent": ["Agent", "arun_program_task", "run_program_task"],
    "agent.compare": ["Comparison", "compare_modes"],
    "agent.options": ["AgentOptions"],
    "agent.result": ["Result", "Usage"],
    "batch.run": ["arun_batch", "run_batch"],
    "errors": [
        "AlreadyDone",
        "ImageBuildError",
        "InputFileError",
        "JournalError",
        "MissingExtra",
        "ModelError",
        "OutputError",
        "SandboxUnavailable",
        "ServerError",
        "ToolDefinitionError",
        "ToolError",
        "ToolscriptError",
        "UsageError",
        "WorkerLost",
    ],
    "observe.metrics": ["Metrics"],
    "backends.docker": ["Docker"],
    "sandbox.execution": ["Execution", "ProgramError"],
    "limits": ["Limits"],
    "sandbox.pool": ["Pool"],
    "sandbox.sandbox": ["Sandbox"],
    "tools.image": ["Image"],
    "mcp": ["MCPServer"],
    "dispatch.permissions": ["ApprovalRequest", "Permissions", "Rule"],
    "dispatch.stats": ["Calls"],
    "tools.tool": ["Tool", "ToolOptions", "tool"],
}

__all__ = [
    "Agent",
    "AgentOptions",
    "AlreadyDone",
    "ApprovalRequest",
    "Calls",
    "Comparison",
    "Docker",
    "Execution",
    "Image",
    "ImageBuildError",
    "InputFileError",
    "JournalError",
    "Limits",
    "MCPServer",
    "Metrics",
    "MissingExtra",
    "ModelError",
    "OutputError",
    "Permissions",
    "Pool",
    "ProgramError",
    "Result",
    "Rule",
    "Sandbox",
    "SandboxUnavailable",
    "ServerError",
    "Tool",
    "ToolDefinitionError",
    "ToolError",
    "ToolOptions",
    "ToolscriptError",
    "Usage",
    "UsageError",
    "WorkerLost",
    "arun_batch",
    "arun_program_task",
    "compare_modes",
    "run_batch",
    "run_program_task",
    "tool",
]

if not TYPE_CHECKING:

    def __getattr__(name: str) -> Any:
        for module, names in _MODULES.items():
            if name in names:
                globals()[name] = getattr(import_module(f"toolscript.{module}"), name)
                return globals()[name]
        raise AttributeError(f"module 'toolscript' has no attribute {name!r}")

    def __dir__() -> list[str]:
        return [*__all__, "__version__"]
