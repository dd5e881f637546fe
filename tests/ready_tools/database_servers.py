"""Real database servers, each in a folder of its own and on a unix socket only."""

import os
import shutil
import signal
import subprocess
import tempfile
from contextlib import contextmanager
from glob import glob

import pytest

# Neither server runs as root.
USER = "nobody" if os.geteuid() == 0 else None


def find(program):
    found = shutil.which(program) or next(iter(glob(f"/usr/lib/postgresql/*/bin/{program}")), None)
    return found or pytest.skip(f"{program} is not installed")


@contextmanager
def postgresql():
    initdb, postgres = find("initdb"), find("postgres")
    with _folder() as folder:
        _run([initdb, "-D", f"{folder}/data", "-U", "admin", "-A", "trust", "-E", "UTF8", "--no-sync"])
        command = [postgres, "-D", f"{folder}/data", "-k", folder, "-h", "", "-F"]
        with _serving(command, "ready to accept connections", signal.SIGINT):
            yield f"postgresql://{{user}}@/postgres?host={folder}"


@contextmanager
def mysql():
    mysqld = find("mysqld")
    with _folder() as folder:
        command = [mysqld, "--no-defaults", f"--datadir={folder}/data"]
        _run([*command, "--initialize-insecure"])
        command += ["--skip-networking", "--mysqlx=OFF", f"--socket={folder}/socket"]
        with _serving(command, "ready for connections", signal.SIGTERM):
            yield f"mysql+pymysql://{{user}}@/{{name}}?unix_socket={folder}/socket"


@contextmanager
def _folder():
    with tempfile.TemporaryDirectory() as folder:
        if USER:
            shutil.chown(folder, USER)
        yield folder


def _run(command):
    subprocess.run(command, user=USER, cwd="/", check=True, capture_output=True)


@contextmanager
def _serving(command, ready, stop):
    with subprocess.Popen(command, user=USER, cwd="/", stderr=subprocess.PIPE, text=True) as server:
        try:
            assert any(ready in line for line in server.stderr), "the server did not start"
            yield
        finally:
            server.send_signal(stop)
            server.stderr.read()
