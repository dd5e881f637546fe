"""Docker's link over standard streams, which Docker Desktop, remote engines and gVisor use."""

import random
import socket
from contextlib import suppress
from types import SimpleNamespace

import docker
import pytest

from toolscript import Docker, Limits, Sandbox, SandboxUnavailable
from toolscript.backends.docker import container
from toolscript.backends.docker.attachment import Attachment


def echo(data: bytes) -> bytes:
    """Return the data."""
    return data


def sandbox(**limits):
    return Sandbox([echo], backend=Docker(link="stdio"), limits=Limits(**limits), policy=False)


@pytest.mark.parametrize("seed", range(20))
def test_frames_may_be_cut_anywhere(seed):
    chance = random.Random(seed)
    frames = [(chance.choice([1, 1, 2]), chance.randbytes(chance.choice([0, 1, 8, 50]))) for _ in range(20)]
    data = b"".join(bytes([source, 0, 0, 0]) + len(body).to_bytes(4) + body for source, body in frames)
    ours, engine = socket.socketpair()
    stream = SimpleNamespace(_sock=ours, _response=ours, close=ours.close)
    with engine, Attachment(None, lambda: stream) as attached:
        attached.setblocking(False)
        output = b""
        while data:
            data = data[engine.send(data[: chance.randint(1, 30)]) :]
            with suppress(BlockingIOError):
                output += attached.recv(chance.choice([1, 5, 100]))
        engine.close()
        attached.setblocking(True)
        output += b"".join(iter(lambda: attached.recv(7), b""))
    assert [output, attached.errors] == [b"".join(body for at, body in frames if at == n) for n in (1, 2)]


@pytest.mark.docker
@pytest.mark.parametrize("is_plain", [True, False], ids=["a socket", "as with TLS"])
def test_it_carries_large_values_and_survives_a_kill_in_mid_stream(monkeypatch, is_plain):
    if not is_plain:  # The client's own socket, under another type.
        stream_of, other = (
            docker.APIClient._get_raw_response_socket,
            type("Other", (socket.socket,), {"__slots__": ()}),
        )

        def of_another_type(api, response):
            stream = stream_of(api, response)
            stream._sock.__class__ = other
            return stream

        monkeypatch.setattr(docker.APIClient, "_get_raw_response_socket", of_another_type)
    with sandbox(timeout=30) as box:
        run = box.run(
            "import os, threading; threading.Timer(0.1, os._exit, [1]).start()\n"
            "while True: await echo(bytes(20 << 20))"
        )
        assert run.error.kind == "crashed"
        assert box.run("import os; data = os.urandom(10 << 20); await echo(data) == data").value == "True"


@pytest.mark.docker
def test_a_program_that_kills_the_lender_harms_only_itself():
    with sandbox(timeout=30) as box:
        run = box.run(
            "import os, time; open('kept', 'w').close(); os.kill(-1, 9); time.sleep(20); await echo(b'')"
        )
        assert run.error.kind == "crashed"
        assert box.run("import os; os.listdir(), await echo(b'x')").value == "(['kept'], b'x')"


@pytest.mark.docker
def test_each_worker_has_the_limit_on_threads():
    with sandbox(threads=12) as box:
        for _ in range(2):
            start = "threading.Thread(target=time.sleep, args=[60], daemon=True).start()"
            code = f"import threading, time\nwhile True: {start}"
            assert box.run(code).error.kind == "limit"
            assert box.run("threading.active_count()").value in ("12", "13")
            assert box.run("import os; os._exit(1)").error.kind == "crashed"


@pytest.mark.docker
def test_a_lender_that_does_not_start_is_named(monkeypatch):
    monkeypatch.setattr(container, "_LENDER", ["no-such-python"])
    with pytest.raises(SandboxUnavailable, match="no-such-python"), sandbox():
        pass
