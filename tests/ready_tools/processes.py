"""Watching processes that a test has started."""

import os
import select


def ends(pid, within=20):
    """Wait for a process that isn't our child, and say whether it ended."""
    try:
        descriptor = os.pidfd_open(pid)
    except ProcessLookupError:
        return True
    try:
        return bool(select.select([descriptor], [], [], within)[0])
    finally:
        os.close(descriptor)
