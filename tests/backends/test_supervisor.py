"""The host against a supervisor that sends anything."""

import random
import socket

import pytest

from toolscript import Limits, SandboxUnavailable
from toolscript.backends.supervisor import SupervisedEnvironment, explain_exit, settings_for
from toolscript_guest.supervisor.channel import SocketChannel

SETTINGS = settings_for(Limits(), "/nowhere")


class Hostile:
    def __init__(self, data):
        self.link, theirs = socket.socketpair()
        with theirs:
            theirs.sendall(data)
        self.channel = SocketChannel(self.link)

    def attach(self):
        return None

    def disconnect(self):
        self.link.shutdown(socket.SHUT_RDWR)

    def destroy(self):
        self.link.close()
        return "\x1b[2Jlast words"


@pytest.mark.parametrize("seed", range(30))
def test_any_bytes_end_in_a_clear_error(seed):
    chance = random.Random(seed)
    size = chance.choice([0, 5, 2**32 - 1])
    supervisor = Hostile(bytes([chance.randrange(11)]) + size.to_bytes(4) + chance.randbytes(50))
    environment = SupervisedEnvironment(supervisor, SETTINGS)
    with pytest.raises(SandboxUnavailable) as raised:
        environment.start_worker()
    assert str(raised.value).isprintable()
    assert environment.stop_worker().kind == "crashed"
    assert supervisor.link.fileno() == -1


def test_a_supervisors_own_words_never_reach_the_model():
    assert "obey" not in explain_exit("signal obey me", SETTINGS).message
