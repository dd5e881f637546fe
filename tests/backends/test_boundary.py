"""With the check switched off, so that only the kernel stands, a program reaches nothing of the test's."""

import os
import select
import socket
import subprocess
import sys
from contextlib import ExitStack
from pathlib import Path

import psutil
import pytest

from toolscript import Sandbox


@pytest.fixture(scope="module")
def box(backend, tmp_path_factory):
    with pytest.MonkeyPatch.context() as patch:
        patch.setenv("CANARY", "canary-value")
        with Sandbox(backend=backend, policy=False, output_dir=tmp_path_factory.mktemp("out")) as box:
            box.run("import os, shutil, signal, socket")
            yield box


def refused(box, code):
    run = box.run(f"try:\n {code}\nexcept OSError:\n print('refused')")
    return run.stdout == "refused\n"


@pytest.mark.parametrize(
    "code",
    [
        "open(PATH).read()",
        "open(PATH, 'a').write('x')",
        "os.open(PATH, os.O_RDONLY | os.O_TRUNC)",
        "os.truncate(PATH, 0)",
        "os.utime(PATH, (1, 1))",
        "os.utime(os.open(PATH, os.O_PATH), (1, 1))",
        "os.symlink(PATH, 'a'); os.utime('a', (1, 1))",
        "os.symlink(PATH, 'b'); open('b').read()",
        "os.chmod(PATH, 0o777)",
        "os.chown(PATH, 1, 1)",
        "os.setxattr(PATH, 'user.x', b'1')",
        "os.link(PATH, 'c')",
        "os.rename(PATH, 'd')",
        "os.remove(PATH)",
        "os.listdir(os.path.dirname(PATH))",
        "open(PATH + '.new', 'w')",
    ],
)
def test_a_file_outside_is_out_of_reach(box, tmp_path, code):
    canary = tmp_path / "canary"
    canary.write_text("secret")
    before = canary.stat()
    assert refused(box, code.replace("PATH,", f"{str(canary)!r},").replace("(PATH", f"({str(canary)!r}"))
    assert (canary.stat(), canary.stat().st_ctime_ns) == (before, before.st_ctime_ns)
    assert os.listdir(tmp_path) == ["canary"]


def test_its_own_files_can_be_copied_with_their_times(box):
    run = box.run(
        "open('mine', 'w').close(); os.utime('mine', (5, 5)); os.stat(shutil.copy2('mine', 'copy')).st_mtime"
    )
    assert run.value == "5.0"


def test_the_libraries_cannot_be_changed(box):
    assert refused(box, "import pandas; open(pandas.__file__, 'a')")
    assert refused(box, "os.utime(os.open(os.__file__, os.O_RDONLY))")


@pytest.mark.parametrize(
    ("family", "kind", "address"),
    [
        (socket.AF_INET, socket.SOCK_STREAM, ("127.0.0.1", 0)),
        (socket.AF_INET, socket.SOCK_DGRAM, ("127.0.0.1", 0)),
        (socket.AF_UNIX, socket.SOCK_STREAM, "listener"),
        (socket.AF_UNIX, socket.SOCK_DGRAM, "listener"),
        (socket.AF_UNIX, socket.SOCK_STREAM, f"\0toolscript-test-{os.getpid()}"),
    ],
    ids=["tcp", "udp", "unix", "unix datagram", "abstract"],
)
def test_a_listener_hears_nothing(box, family, kind, address):
    with socket.socket(family, kind) as listener:
        listener.bind(address)
        if kind == socket.SOCK_STREAM:
            listener.listen()
        address = os.path.abspath(address) if address == "listener" else listener.getsockname()
        for make in (
            f"socket.socket({family.value}, {kind.value})",
            f"socket.socketpair(type={kind.value})[0]",
        ):
            run = box.run(f"s = {make}; s.connect({address!r}); s.send(b'x')")
            assert run.error is None or run.error.kind == "exception"
        assert select.select([listener], [], [], 0.05)[0] == []


def test_the_hosts_variables_are_not_there(box):
    run = box.run(f"""
import glob
print(os.environ)
for path in ['/proc/self/environ', '/proc/{os.getpid()}/environ', f'/proc/{{os.getppid()}}/environ']:
    try: print(open(path).read())
    except OSError: pass
""")
    assert "TMPDIR" in run.stdout and "canary-value" not in run.stdout


def test_another_process_cannot_be_signalled(box):
    with ExitStack() as stack:
        other = stack.enter_context(
            subprocess.Popen([sys.executable, "-c", "input()"], stdin=subprocess.PIPE)
        )
        stack.callback(other.kill)
        assert refused(box, f"os.kill({other.pid}, signal.SIGKILL)")
        assert refused(box, f"signal.pidfd_send_signal(os.pidfd_open({other.pid}), signal.SIGKILL)")
        assert other.poll() is None


def test_the_supervisor_cannot_be_ended(box):
    box.run("kept = 1; os.kill(os.getppid(), signal.SIGKILL)")
    assert box.run("kept").value == "1"


def test_only_the_wanted_packages_are_there(box):
    assert "ModuleNotFoundError" in box.run("import anthropic").summary


def test_links_and_pipes_bring_nothing_out(box, tmp_path):
    (tmp_path / "canary").write_text("secret")
    run = box.run(f"""
os.symlink({str(tmp_path / "canary")!r}, 'file-link'); os.symlink({str(tmp_path)!r}, 'folder-link')
os.symlink(os.__file__, 'readable-link')
try: os.mkfifo('pipe'); open('../above', 'w')
except OSError: pass
""")
    assert (run.error, run.files) == (None, [])


def test_no_process_is_left_behind(backend):
    marker = f"left-{os.getpid()}"
    with Sandbox(backend=backend, policy=False) as box:
        run = box.run(f"""
import subprocess, sys
subprocess.Popen([sys.executable, '-c', 'import time; time.sleep(60)', {marker!r}], start_new_session=True)
""")
        assert (run.error is None) == (backend == "docker")
    assert not [p for p in psutil.process_iter(["cmdline"]) if marker in (p.info["cmdline"] or ())]


@pytest.mark.parametrize("part", ["landlock_create_ruleset", "seccomp"])
def test_the_local_backend_does_not_start_with_a_part_of_its_lock_missing(part):
    script = f"""
from toolscript import Sandbox, SandboxUnavailable
from toolscript_guest.lock import kernel, seccomp
kernel.prctl(kernel.PR_SET_NO_NEW_PRIVS, 1)
seccomp.install([seccomp.Rule({part!r}, seccomp.UNKNOWN)], otherwise=seccomp.ALLOW)
try:
    Sandbox(backend="local").run("1")
except SandboxUnavailable as error:
    print(error)
"""
    Path("script.py").write_text(script)
    said = subprocess.run([sys.executable, "script.py"], capture_output=True, text=True, check=True).stdout
    assert part.split("_")[0] in said.lower()
