"""What one sandbox may use."""

import math
from dataclasses import dataclass, fields

from toolscript.errors import UsageError

MB = 1024 * 1024


@dataclass(frozen=True, slots=True, kw_only=True)
class Limits:
    """The resources of a sandbox and of each program in it."""

    timeout: float = 120
    """Seconds of one program's own time. Waiting on tools or approvals doesn't count."""
    wall_timeout: float = 3600
    """Seconds for one program, all told."""
    memory_mb: int = 4096
    """The memory of the program's process."""
    disk_mb: int = 2048
    """The working folder and the temporary folder together, inputs included."""
    cpus: float = 2
    """At most this many, and never more than the machine has."""
    threads: int = 256
    """Threads at once."""
    max_calls: int = 1_000_000
    """Tool calls in one program."""
    message_mb: float = 256
    """The size of one call's arguments, or of one result."""
    summary_tokens: int = 2000
    """About how much of a program's outcome the model gets."""

    def __post_init__(self) -> None:
        for field in fields(self):
            value = getattr(self, field.name)
            is_number = isinstance(value, int | float) and math.isfinite(value)
            if not is_number or value < 0 or (value == 0 and field.name != "max_calls"):
                raise UsageError(f"Limits.{field.name} must be a positive number, not {value!r}.")
            if field.type is int:
                object.__setattr__(self, field.name, math.ceil(value))
