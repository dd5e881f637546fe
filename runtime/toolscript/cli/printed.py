"""All that a program printed, where an `Execution` has only both ends of it."""

import re
from dataclasses import replace
from tempfile import TemporaryDirectory

from toolscript import Execution, Sandbox
from toolscript_guest.output import SENT_BYTES

_GAP = re.compile(r"\n\[… ([0-9,]+) bytes cut …\]\n")
# The sandbox keeps a long stream in its temporary folder, and the working folder is the way out.
_BRING_OUT = """\
import pathlib, shutil, tempfile
[kept] = pathlib.Path(tempfile.gettempdir()).glob("{stream}-????????.txt")
shutil.move(kept, kept.name)
"""


def printed_in_full(sandbox: Sandbox, run: Execution) -> tuple[Execution, bool]:
    """Return a sandbox's only run with the middles of its streams put back, and whether they all were."""
    stdout, stderr = _whole(sandbox, "stdout", run.stdout), _whole(sandbox, "stderr", run.stderr)
    run = replace(run, stdout=stdout or run.stdout, stderr=stderr or run.stderr)
    return run, None not in (stdout, stderr)


def _whole(sandbox: Sandbox, stream: str, ends: str) -> str | None:
    if len(ends.encode()) <= 2 * SENT_BYTES or not (gap := _GAP.search(ends)):
        return ends
    size = 2 * SENT_BYTES + int(gap[1].replace(",", ""))
    with TemporaryDirectory(prefix="toolscript-printed-") as folder:
        sandbox.begin_task(output_dir=folder)
        for path in sandbox.run(_BRING_OUT.format(stream=stream)).files:
            if path.stat().st_size == size:
                return path.read_bytes().decode(errors="replace")
    return None
