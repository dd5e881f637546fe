import os
import subprocess
import sys
from concurrent.futures import ThreadPoolExecutor
from dataclasses import replace
from types import SimpleNamespace

import docker
import pytest

from toolscript import Docker, ImageBuildError, Limits, Sandbox, SandboxUnavailable, UsageError
from toolscript.backends import choose_backend
from toolscript.backends.docker.engine import connect, inspect_engine
from toolscript.backends.docker.image import ensure_image, make_recipe, stale_tags


def echo(data: bytes) -> bytes:
    """Return the data."""
    return data


def test_with_no_engine_docker_is_refused_and_auto_is_local(monkeypatch, tmp_path):
    monkeypatch.setenv("DOCKER_HOST", f"unix://{tmp_path}/none")
    with pytest.raises(SandboxUnavailable, match="Start Docker"):
        choose_backend("docker")
    assert choose_backend("auto").name == "local"


def test_an_engine_that_would_drop_a_limit_is_refused():
    api = SimpleNamespace(info=lambda: {"OSType": "linux", "MemoryLimit": True, "PidsLimit": False})
    with pytest.raises(SandboxUnavailable, match="can't enforce PidsLimit"):
        inspect_engine(api)


def test_an_unknown_backend_is_refused():
    with pytest.raises(UsageError, match="'auto', 'docker', 'local'"):
        choose_backend("none")


def test_the_host_code_imports_nothing_that_only_unix_has():
    code = (
        "import asyncio, subprocess, sys, tarfile\n"
        "sys.modules.update(dict.fromkeys(['fcntl', 'resource', 'termios', 'pwd', 'grp']))\n"
        "import toolscript.backends.docker, toolscript.backends.local"
    )
    assert subprocess.run([sys.executable, "-c", code]).returncode == 0


def test_only_the_oldest_images_are_stale():
    images = [f"toolscript-sandbox:{tag}" for tag in ("a-4", "a-3", "b-1", "a-2", "a-1", "c-1", "d-1", "e-1")]
    stale = stale_tags([*images, "toolscript-python:e", "toolscript-python:a"])
    assert stale == ["toolscript-sandbox:a-1", "toolscript-sandbox:e-1", "toolscript-python:e"]


@pytest.mark.docker
def test_stdio_carries_large_values_and_survives_a_kill_in_mid_stream():
    with Sandbox([echo], backend=Docker(link="stdio"), limits=Limits(timeout=5), policy=False) as box:
        box.run(
            "import os, threading; threading.Timer(0.1, os._exit, [1]).start()\n"
            "while True: await echo(bytes(20 << 20))"
        )
        run = box.run("import os; data = os.urandom(10 << 20); await echo(data) == data")
        assert run.value == "True"


@pytest.mark.docker
def test_an_unknown_runtime_is_named_and_leaves_no_container():
    with docker.from_env().api as api:
        ours = {"label": f"toolscript.host={os.getpid()}", "status": "created"}
        with pytest.raises(SandboxUnavailable, match="no-such-runtime"):
            Docker(runtime="no-such-runtime").start(Limits(), [], print)
        assert not api.containers(all=True, filters=ours)


@pytest.mark.docker
def test_a_base_without_pip_fails_clearly_and_leaves_nothing():
    base = Docker().build_image()
    with pytest.raises(ImageBuildError, match=r"(?s)No module named pip.*needs Python 3\.11"):
        Docker(base=base).build_image()
    with docker.from_env().api as api:
        left = api.containers(all=True, filters={"ancestor": base, "status": "exited"})
        assert not [container for container in left if "pip" in container["Command"]]
        for image in api.images(filters={"dangling": True}):
            assert base not in [tag for layer in api.history(image["Id"]) for tag in layer["Tags"] or []]


@pytest.mark.docker
def test_eight_starts_build_once():
    base, events = Docker().build_image(), []
    with connect() as api:
        context = {"Dockerfile": f"FROM {base}".encode()}
        recipe = replace(make_recipe(None, []), tag=f"toolscript-test:{os.getpid()}", context=context)
        with ThreadPoolExecutor(8) as pool:
            list(pool.map(lambda _: ensure_image(api, recipe, events.append), range(8)))
        api.remove_image(recipe.tag)
    assert sum("Building" in event.message for event in events) == 1
