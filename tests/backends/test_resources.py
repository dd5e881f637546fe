"""Each limit holds, and the next program runs."""

import platform

import pytest

from toolscript import Limits, Sandbox

LIMITS = Limits(memory_mb=200, disk_mb=16, cpus=1, threads=16, timeout=20)
WAIT = "\ntime.sleep(10)"


@pytest.fixture
def box(backend):
    with Sandbox(backend=backend, limits=LIMITS, policy=False) as box:
        box.run("import mmap, os, tempfile, threading, time; open('kept', 'w').write('kept')")
        yield box
        assert box.run("open('kept').read()").value == "'kept'"


@pytest.mark.parametrize(
    "code",
    [
        "x = b'x' * (400 << 20)",
        "x = bytearray(1 << 40)",
        "m = mmap.mmap(-1, 400 << 20)\n"
        "for _ in range(400): m.write(bytes(1 << 20)); m.madvise(mmap.MADV_DONTNEED)",
    ],
    ids=["heap", "absurd", "shared"],
)
def test_memory(box, code):
    error = box.run(code + WAIT).error
    assert error.kind == "memory" and "memory" in error.message.lower()


def test_memory_files(box):
    number = {"x86_64": 319, "aarch64": 279}[platform.machine()]  # conda's Python has no os.memfd_create
    create = f"__import__('ctypes').CDLL(None).syscall({number}, b'm', 0)"
    error = box.run(f"for _ in range(50): os.write({create}, bytes(8 << 20))" + WAIT).error
    assert error.kind == "memory" if box.backend == "docker" else "Bad file descriptor" in error.message


@pytest.mark.parametrize(
    "code",
    [
        "open(os.environ['TMPDIR'] + '/big', 'wb').write(bytes(40 << 20))",
        "for i in range(10): open(f'{os.environ[\"TMPDIR\"]}/{i}', 'wb').write(bytes(4 << 20))",
        "held = [tempfile.TemporaryFile() for _ in range(10)]\nfor f in held: f.write(bytes(4 << 20))",
        "for i in range(20_000): open(f'{os.environ[\"TMPDIR\"]}/{i}', 'w').close()",
    ],
    ids=["one", "several", "deleted", "empty"],
)
def test_disk(box, code):
    error = box.run(code + WAIT).error
    assert error.kind == "limit" and "disk" in error.message


@pytest.mark.docker
def test_shared_segments_go_with_their_worker():
    libc = "__import__('ctypes').CDLL(None)"
    with Sandbox(backend="docker", policy=False) as box:
        assert box.run(f"{libc}.shmget(7, 1 << 20, 0o1600) >= 0").value == "True"
        box.run("__import__('os')._exit(1)")
        assert box.run(f"{libc}.shmget(7, 0, 0)").value == "-1"


def test_a_check_catches_a_program_that_ends_between_two_looks(box):
    run = box.run(
        "held = [tempfile.TemporaryFile() for _ in range(2)]\nfor f in held: f.write(bytes(9 << 20))"
    )
    assert run.error.kind == "limit"


def test_threads(box):
    run = box.run(
        "stop = threading.Event()\ntry:\n    for _ in range(100): threading.Thread(target=stop.wait).start()\n"
        "except RuntimeError:\n    print(threading.active_count())\nstop.set()"
    )
    assert run.stdout == "16\n"


def test_cpus(box):
    run = box.run(
        "import hashlib\nwork = lambda: hashlib.pbkdf2_hmac('sha256', b'', b'', 1_000_000)\n"
        "threads = [threading.Thread(target=work) for _ in range(2)]\n"
        "cpu, wall = time.process_time(), time.monotonic()\n"
        "[t.start() for t in threads]; [t.join() for t in threads]\n"
        "time.process_time() - cpu - (time.monotonic() - wall)"
    )
    assert float(run.value) < 0.15


def test_a_crash_names_its_signal(box):
    error = box.run("os.abort()").error
    assert error.kind == "crashed" and "SIGABRT" in error.message


def test_a_long_c_call_is_killed(backend):
    with Sandbox(backend=backend, limits=Limits(timeout=0.3)) as box:
        assert box.run("sum(range(10**12))").error.kind == "timeout"
        assert box.run("1 + 1").value == "2"
