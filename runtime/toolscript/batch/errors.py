"""The exception that only a batch on a cluster gives."""

from toolscript.errors import ToolscriptError


class WorkerLost(ToolscriptError):
    """Whoever runs the cluster must act: a task's worker or node died. The task was not run again."""
