"""Words for the model about a worker's end. The supervisor only picks among them."""

import re

from toolscript.backends.interface import Exit
from toolscript_guest.supervisor.settings import Settings

LOST = Exit("crashed", "The sandbox stopped answering and was destroyed.")

# Linux's numbers, whatever the host is.
_SIGNALS = {"4": "SIGILL", "6": "SIGABRT", "7": "SIGBUS", "8": "SIGFPE", "9": "SIGKILL", "11": "SIGSEGV"}


def explain_exit(cause: str, settings: Settings) -> Exit:
    if cause == "stopped":
        return Exit("stopped", "The program was stopped.")
    if cause == "memory":
        return Exit(
            "memory",
            f"The program went over the memory limit of {settings.memory >> 20} MB and was killed. "
            "Work in smaller pieces, or load fewer columns.",
        )
    if cause == "disk":
        return Exit(
            "limit",
            f"The program went over the disk limit of {settings.disk >> 20} MB and was killed. "
            "The newest files were removed until the rest fit. Write less, or delete files as you go.",
        )
    if found := re.fullmatch(r"signal ([0-9]{1,2})", cause):
        return Exit("crashed", f"The interpreter was killed by {_SIGNALS.get(found[1], found[0])}.")
    if found := re.fullmatch(r"exit ([0-9]{1,3})", cause):
        return Exit("crashed", f"The interpreter exited with status {found[1]}.")
    return Exit("crashed", "The interpreter ended for no known reason.")
