"""Watching processes that a test has started."""

import time

import psutil


def ends(pid, within=20):
    """Wait for a process that isn't our child, and say whether it ended."""
    deadline = time.monotonic() + within
    try:
        while psutil.Process(pid).status() != psutil.STATUS_ZOMBIE:
            if time.monotonic() > deadline:
                return False
            time.sleep(0.01)
    except psutil.NoSuchProcess:
        pass
    return True
