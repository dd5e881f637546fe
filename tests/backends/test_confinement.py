"""With the policy off, only the kernel stands between a program and the test's canaries."""

import os
import socket
import subprocess
import sys

import pytest

from tests.backends.old_kernels import ask_for_landlock
from toolscript import Sandbox, UsageError


@pytest.fixture(
    scope="module", params=[pytest.param("docker", marks=pytest.mark.docker), "local", 1, 2], ids=str
)
def box(request, tmp_path_factory):
    """A number stands for the local backend under that version of Landlock."""
    backend = request.param if isinstance(request.param, str) else "local"
    with pytest.MonkeyPatch.context() as patch:
        if backend != request.param:
            ask_for_landlock(patch, request.param)
        patch.setenv("CANARY_VARIABLE", "canary-value")
        with Sandbox(backend=backend, policy=False, output_dir=tmp_path_factory.mktemp("out")) as box:
            assert box.run("import os, shutil, signal, socket").error is None
            yield box


def refused(box, code):
    error = box.run(code).error
    return error is not None and "Errno" in error.message


@pytest.mark.parametrize(
    "attempt",
    [
        "open(p).read()",
        "open(p, 'a').write('x')",
        "os.open(p, os.O_RDONLY | os.O_TRUNC)",
        "os.truncate(p, 0)",
        "os.utime(p, (1, 1))",
        "os.chmod(p, 0o777)",
        "os.chown(p, 1, 1)",
        "os.setxattr(p, 'user.x', b'x')",
        "os.unlink(p)",
        "os.rename(p, 'taken')",
        "open('mine', 'w').close(); os.replace('mine', p)",
        "os.symlink(os.path.dirname(p), 'd'); os.rename('d/canary', 'taken')",
        "os.link(p, 'taken')",
        "os.listdir(os.path.dirname(p))",
        "open(p + '.new', 'w')",
        "os.symlink(p, 'a'); open('a').read()",
        "os.symlink(p, 'b'); os.utime('b', (1, 1))",
        "os.symlink(p, 'c'); os.chmod('c', 0o777)",
    ],
)
def test_a_file_outside_is_out_of_reach(box, tmp_path, attempt):
    canary = tmp_path / "canary"
    canary.write_text("secret")
    before = canary.stat()
    assert refused(box, f"p = {str(canary)!r}\n{attempt}")
    assert (canary.stat().st_ctime_ns, canary.read_text()) == (before.st_ctime_ns, "secret")


def test_modes_and_times_of_its_own_files_can_change(box):
    run = box.run(
        "open('own', 'w').close(); os.utime('own', (5, 7)); os.chmod('own', 0o640)\n"
        "s = os.stat(shutil.copy2('own', 'copy')); print(s.st_mtime, oct(s.st_mode))"
    )
    assert run.stdout == "7.0 0o100640\n"


def test_its_own_files_move_between_folders(box):
    run = box.run("""
import pandas, tempfile
os.makedirs('from/inner'); os.mkdir('to'); draft = tempfile.mkstemp()[1]
os.replace(draft, 'from/inner/moved'); os.rename('from/inner/', 'to/inner')
os.rename('moved', 'renamed', src_dir_fd=os.open('to/inner', os.O_RDONLY), dst_dir_fd=os.open('to', os.O_RDONLY))
write_table(pandas.DataFrame({'a': [1]}), 'to/table.xlsx')
print(sorted(os.listdir('to')), os.listdir('from'), read_table('to/table.xlsx')['a'].tolist())
""")
    assert run.stdout.splitlines()[0] == "['inner', 'renamed', 'table.xlsx'] [] [1]"


@pytest.mark.parametrize("folder", ["/", "/run", "/var/tmp", "/dev"])
def test_no_other_folder_takes_files(box, folder):
    assert refused(box, f"open('{folder}/toolscript-canary', 'x')")


@pytest.mark.parametrize("family", ["AF_INET", "AF_UNIX"])
@pytest.mark.parametrize("kind", ["SOCK_STREAM", "SOCK_DGRAM"])
def test_a_listener_hears_nothing(box, tmp_path_factory, family, kind):
    with socket.socket(getattr(socket, family), getattr(socket, kind)) as listener:
        listener.bind(("127.0.0.1", 0) if family == "AF_INET" else str(tmp_path_factory.mktemp("s") / "s"))
        if kind == "SOCK_STREAM":
            listener.listen()
        listener.setblocking(False)
        address = listener.getsockname()
        box.run(f"s = socket.socket(socket.{family}, socket.{kind}); s.connect({address!r}); s.send(b'x')")
        if family == "AF_UNIX":
            box.run(f"socket.socketpair(type=socket.{kind})[0].sendto(b'x', {address!r})")
        with pytest.raises(BlockingIOError):
            listener.accept() if kind == "SOCK_STREAM" else listener.recv(1)


def test_the_hosts_variables_are_absent(box):
    shown = box.run("print(os.environ)").stdout
    assert "TMPDIR" in shown and "canary-value" not in shown
    assert refused(box, f"open('/proc/{os.getpid()}/environ').read()")


def test_another_process_cannot_be_signalled(box):
    with subprocess.Popen([sys.executable, "-c", "input()"], stdin=subprocess.PIPE) as canary:
        assert refused(box, f"os.kill({canary.pid}, signal.SIGKILL)")
        canary.communicate(b"\n")
    assert canary.returncode == 0


def test_the_supervisor_is_out_of_reach(box):
    box.run("kept = 1; os.kill(os.getppid(), signal.SIGKILL)")
    assert refused(box, "open(f'/proc/{os.getppid()}/mem', 'r+b')")
    assert box.run("kept").value == "1"


def test_the_libraries_cannot_be_changed(box):
    assert refused(box, "import pandas; open(pandas.__file__, 'a')")
    assert refused(box, "os.utime(os.open(os.__file__, os.O_RDONLY))")


def test_links_and_pipes_bring_nothing_out(box, tmp_path):
    (tmp_path / "canary").write_text("secret")
    run = box.run(f"""
os.symlink({str(tmp_path / "canary")!r}, 'file-link'); os.symlink({str(tmp_path)!r}, 'folder-link')
os.symlink(os.__file__, 'readable-link')
try: os.mkfifo('pipe'); open('../above', 'w')
except OSError: pass
""")
    assert (run.error, run.files) == (None, [])


def test_only_wanted_distributions_are_there(box):
    assert "ModuleNotFoundError" in box.run("import anthropic").summary
    assert box.run("import importlib.metadata as m; m.distribution('pandas').name").value == "'pandas'"


def test_the_standard_library_has_its_data_and_shared_libraries(box):
    run = box.run(
        "import hashlib, lzma, mimetypes, sqlite3, zoneinfo\n"
        "open('é.txt', 'w').write('日本'); hashlib.sha256()\n"
        "sqlite3.connect('a.db').execute('create table t(a)')\n"
        "print(zoneinfo.ZoneInfo('Asia/Tokyo'), mimetypes.guess_type('a.csv')[0], open('é.txt').read())"
    )
    assert run.stdout == "Asia/Tokyo text/csv 日本\n"


def test_a_thread_pool_of_multiprocessing_works(box):
    code = (
        "from multiprocessing.pool import ThreadPool\nwith ThreadPool(2) as pool: print(pool.map(abs, [-1]))"
    )
    assert box.run(code).stdout == "[1]\n"


def test_packages_bring_their_dependencies(backend):
    with Sandbox(backend=backend, packages=["rich"]) as box:
        assert box.run("import rich.markdown, markdown_it; print('ok')").stdout == "ok\n"


def test_a_missing_package_is_named(backend):
    with (
        pytest.raises(UsageError, match="pip install 'not-installed'"),
        Sandbox(backend=backend, packages=["not-installed"]) as box,
    ):
        box.run("1")
