"""A sandbox leaves nothing, however its host ends."""

import os
import subprocess
import sys
import tempfile
import time
from concurrent.futures import ThreadPoolExecutor
from contextlib import suppress
from pathlib import Path

import docker
import pytest

from toolscript import Limits, Sandbox, SandboxUnavailable
from toolscript.backends import choose_backend

HOST = """
import os, sys, docker, toolscript
die = lambda *_, **__: os.kill(os.getpid(), 9)
if sys.argv[2] != "running":
    setattr(docker.APIClient, sys.argv[2], die)
toolscript.Sandbox([toolscript.Tool(name="die", description="", input_schema={}, function=die)],
                   backend=sys.argv[1]).run("await die()")
"""


def containers(host):
    with docker.from_env().api as api:
        return api.containers(all=True, filters={"label": f"toolscript.host={host}"})


def processes_in(folder):
    found = []
    for link in Path("/proc").glob("[0-9]*/cwd"):
        with suppress(OSError):
            found += [link] * os.readlink(link).startswith(str(folder))
    return found


def eventually(condition):
    deadline = time.monotonic() + 30
    while not condition() and time.monotonic() < deadline:
        time.sleep(0.05)
    return condition()


@pytest.fixture
def temporary(tmp_path_factory, monkeypatch):
    folder = tmp_path_factory.mktemp("t")
    monkeypatch.setenv("TMPDIR", str(folder))
    monkeypatch.setattr(tempfile, "tempdir", str(folder))
    return folder


def test_many_sandboxes_leave_nothing(backend, temporary):
    def once(number):
        with Sandbox(backend=backend) as box:
            return box.run(f"{number} + 1").value

    def held():
        return [len(os.listdir(f"/proc/self/{kind}")) for kind in ("fd", "task")]

    once(0)
    before, others = held(), containers(os.getpid()) if backend == "docker" else []
    count = int(os.environ.get("TOOLSCRIPT_SANDBOXES", 8))
    with ThreadPoolExecutor(8) as pool:
        assert list(pool.map(once, range(count))) == [str(number + 1) for number in range(count)]
    assert eventually(lambda: all(now <= then for now, then in zip(held(), before, strict=True)))
    assert not os.listdir(temporary) and not processes_in(temporary)
    assert backend == "local" or len(containers(os.getpid())) <= len(others)


@pytest.mark.parametrize(
    ("name", "moment"),
    [
        ("local", "running"),
        *(pytest.param("docker", moment, marks=pytest.mark.docker) for moment in ("start", "running")),
    ],
)
def test_a_killed_host_leaves_nothing(name, moment, temporary):
    with subprocess.Popen([sys.executable, "-c", HOST, name, moment]) as host:
        assert host.wait() == -9
    assert eventually(lambda: not os.listdir(temporary) and not processes_in(temporary))
    assert name == "local" or eventually(lambda: not containers(host.pid))


def test_a_deep_and_unreadable_tree_is_removed(temporary):
    with Sandbox(backend="local", policy=False) as box:
        run = box.run(
            "import os; os.chdir(os.environ['TMPDIR']); os.mkdir('shut', 0)\n"
            "for _ in range(1500): os.mkdir('d'); os.chdir('d')\nos.getpid()"
        )
        assert run.error is None or run.error.kind == "limit"
    assert not os.listdir(temporary)


@pytest.mark.docker
def test_a_child_process_ends_with_its_worker():
    with Sandbox(backend="docker", policy=False) as box:
        box.run("import os, time\nif os.fork() == 0:\n    os.setsid(); time.sleep(600)\nos._exit(3)")
        assert box.run("import os; sum(name.isdigit() for name in os.listdir('/proc'))").value == "2"


def test_a_closed_enclosure_refuses_and_never_hangs(backend):
    environment = choose_backend(backend).start(Limits(), [], print)
    with environment.start_worker() as worker:
        environment.close()
        assert worker.recv(1) == b""
    environment.interrupt()
    assert environment.stop_worker().kind == "crashed"
    with pytest.raises(SandboxUnavailable):
        environment.start_worker()


@pytest.mark.parametrize("missing", ["landlock_create_ruleset", "seccomp", "capset"])
def test_local_refuses_to_start_without_a_part_of_the_lock(missing, temporary):
    host = f"""
import toolscript
from toolscript_guest.lock import seccomp, syscalls
syscalls.prctl(syscalls.PR_SET_NO_NEW_PRIVS, 1)
seccomp.install([seccomp.Rule({missing!r}, seccomp.UNKNOWN)], otherwise=seccomp.ALLOW)
with toolscript.Sandbox(backend="local") as box:
    print(box.run("1"))
"""
    run = subprocess.run([sys.executable, "-c", host], capture_output=True, text=True)
    assert not run.stdout and "SandboxUnavailable: The sandbox could not start" in run.stderr
    assert not os.listdir(temporary)


def test_doctor_names_wsl_when_another_listens_to_system_calls(temporary):
    host = """
from toolscript.cli import main
from toolscript_guest.lock import seccomp, syscalls
syscalls.prctl(syscalls.PR_SET_NO_NEW_PRIVS, 1)
seccomp.install([seccomp.Rule("mknodat", seccomp.ASK_BROKER)], otherwise=seccomp.ALLOW, listen=True)
main(["doctor", "--backend", "local", "--json"])
"""
    run = subprocess.run([sys.executable, "-c", host], capture_output=True, text=True)
    assert run.returncode == 1 and "WSL 2" in run.stdout and "networkingMode=nat" in run.stdout
    assert not os.listdir(temporary)


def test_tables_are_written_under_an_outer_ruleset_of_the_first_landlock():
    host = """
import os, struct, toolscript
from toolscript_guest.lock.syscalls import PR_SET_NO_NEW_PRIVS, prctl, syscall
prctl(PR_SET_NO_NEW_PRIVS, 1)
ruleset = syscall("landlock_create_ruleset", struct.pack("Q", (1 << 13) - 1), 8, 0)
syscall("landlock_add_rule", ruleset, 1, struct.pack("=Qi", (1 << 13) - 1, os.open("/", os.O_PATH)), 0)
syscall("landlock_restrict_self", ruleset, 0)
with toolscript.Sandbox(backend="local", output_dir="out") as box:
    run = box.run("write_table([{'a': 1, 'b': Formula('=A2+1')}], 'to/table.xlsx'); open('.draft-left.csv', 'w')")
    print(run.error, [file.name for file in run.files])
"""
    assert subprocess.check_output([sys.executable, "-c", host], text=True) == "None ['table.xlsx']\n"


HOST_WITH_WORKERS = """
import multiprocessing, os, sys
from concurrent.futures import ProcessPoolExecutor
from toolscript import Docker, Sandbox

box = Sandbox(backend="local" if sys.argv[1] == "local" else Docker(link=sys.argv[1]))
box.run("pass")
workers = ProcessPoolExecutor(1, multiprocessing.get_context("fork"))
print(workers.submit(os.getpid).result(), flush=True)
os.kill(os.getpid(), 9)
"""


@pytest.mark.parametrize(
    "kind", ["local", *(pytest.param(link, marks=pytest.mark.docker) for link in ("socket", "stdio"))]
)
def test_a_forked_worker_keeps_no_sandbox_of_a_killed_host_alive(kind, temporary):
    with subprocess.Popen([sys.executable, "-c", HOST_WITH_WORKERS, kind], stdout=subprocess.PIPE) as host:
        worker = int(host.stdout.readline())
    try:
        assert eventually(lambda: not os.listdir(temporary) and not processes_in(temporary))
        assert kind == "local" or eventually(lambda: not containers(host.pid))
    finally:
        os.kill(worker, 9)


def test_a_forked_child_that_exits_leaves_the_parent_s_sandbox_alone(backend):
    host = f"""
import os, sys, toolscript
with toolscript.Sandbox(backend={backend!r}) as box:
    box.run("kept = 42; open('note.txt', 'w').write('here')")
    if (child := os.fork()) == 0:
        sys.exit()
    os.waitpid(child, 0)
    print(box.run("print(kept, open('note.txt').read())").stdout, end="")
"""
    assert subprocess.check_output([sys.executable, "-c", host], timeout=120) == b"42 here\n"
