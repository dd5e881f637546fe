"""A backend written against the public interface alone."""

import signal
import socket
import subprocess
import sys
import tempfile

from toolscript import Limits, Sandbox
from toolscript.backends import Exit, worker_arguments


class Subprocess:
    """Runs workers as plain child processes. It isolates nothing: a real one would start them in a jail."""

    name = "subprocess"

    def importable(self, packages):
        return ["pandas", *packages]

    def start(self, limits, packages, emit):
        return SubprocessEnvironment()


class SubprocessEnvironment:
    def __init__(self):
        self.work, self.scratch = tempfile.TemporaryDirectory(), tempfile.TemporaryDirectory()
        self.worker = None

    def start_worker(self):
        ours, theirs = socket.socketpair()
        with theirs:
            self.worker = subprocess.Popen(
                [sys.executable, *worker_arguments(theirs.fileno())],
                pass_fds=[theirs.fileno()],
                cwd=self.work.name,
                env={"TMPDIR": self.scratch.name},
            )
        return ours

    def interrupt(self):
        self.worker.send_signal(signal.SIGINT)

    def wait_for_interrupts(self):
        """`interrupt` has delivered its signal by the time that it returns."""

    def stop_worker(self):
        self.worker.kill()
        if (code := self.worker.wait()) == -signal.SIGKILL:
            return Exit("stopped", "The program was stopped.")
        return Exit("crashed", f"The interpreter exited with status {code}.")

    def close(self):
        if self.worker:
            self.stop_worker()
        self.work.cleanup()
        self.scratch.cleanup()


def get_price(sku: str) -> float:
    return 2.5


def test_a_third_backend_runs_programs_with_tools_files_and_limits():
    with Sandbox([get_price], backend=Subprocess(), limits=Limits(timeout=2)) as box:
        run = box.run("open('price.txt', 'w').write(str(await get_price('A')))")
        assert (box.backend, run.files[0].read_text()) == ("subprocess", "2.5")
        assert box.run("while True: pass").error.kind == "timeout"
        assert "status 3" in box.run("import os; os._exit(3)").error.message
        assert box.run("open('price.txt').read()").value == "'2.5'"
