import json
import os
from concurrent.futures import ThreadPoolExecutor
from dataclasses import replace
from types import SimpleNamespace

import docker
import pytest

from toolscript import Docker, ImageBuildError, Limits, Pool, Sandbox, SandboxUnavailable, UsageError
from toolscript.backends import choose_backend
from toolscript.backends.docker.engine import connect, inspect_engine
from toolscript.backends.docker.image import ensure_image, make_recipe, stale_tags


def test_with_no_engine_docker_is_refused_and_auto_is_local(monkeypatch, tmp_path):
    monkeypatch.setenv("DOCKER_HOST", f"unix://{tmp_path}/none")
    with pytest.raises(SandboxUnavailable, match="Start Docker"):
        choose_backend("docker")
    with Sandbox() as box:
        assert (box.run("1").value, box.backend) == ("1", "local")


@pytest.mark.docker
@pytest.mark.parametrize("step", ["build", "start", "worker"])
def test_auto_is_local_when_an_engine_answers_and_then_fails(monkeypatch, caplog, step):
    def fail(*arguments, **options):
        raise docker.errors.DockerException(f"the {step} failed")

    def create(api, image, **options):
        """A guest that the engine lacks, or one that can't import what it needs."""
        if step == "build":
            raise docker.errors.NotFound(image)
        return create_container(
            api, image, **options | {"environment": {"PYTHONPATH": "/opt/toolscript/guest"}}
        )

    Docker().build_image()
    create_container = docker.APIClient.create_container
    monkeypatch.setattr(docker.APIClient, "start" if step == "start" else "build", fail)
    monkeypatch.setattr(docker.APIClient, "import_image", fail)
    monkeypatch.setattr(docker.APIClient, "images", lambda *arguments, **options: [])
    monkeypatch.setattr(docker.APIClient, "create_container", create)
    reason = "No module named" if step == "worker" else f"the {step} failed"
    with pytest.raises(SandboxUnavailable, match=reason), Sandbox(backend="docker") as box:
        box.run("1")
    with Pool(1) as pool, Sandbox(backend=pool) as box:
        assert (box.run("1").value, box.backend) == ("1", "local")
    assert reason in caplog.text


DOCKER = {"OSType": "linux", "KernelVersion": "", "MemoryLimit": True, "CpuCfsQuota": True, "PidsLimit": True}
PODMAN = DOCKER | {"BuildahVersion": "1.28.2", "Rootless": True}


@pytest.mark.parametrize(
    ("info", "missing"),
    [(DOCKER | {"PidsLimit": False}, "pids"), (PODMAN | {"CgroupVersion": "1"}, "memory, cpu, pids")],
)
def test_an_engine_that_would_drop_a_limit_is_refused(info, missing):
    with pytest.raises(SandboxUnavailable, match=f"can't limit a container's {missing}. .*Delegate="):
        inspect_engine(SimpleNamespace(info=lambda: info))


def test_podman_is_not_taken_at_its_word_on_cpu_quotas():
    info = PODMAN | {"CgroupVersion": "2", "CpuCfsQuota": False}
    assert inspect_engine(SimpleNamespace(info=lambda: info, base_url="")).is_podman


@pytest.mark.docker
def test_a_container_that_did_not_get_a_limit_never_starts(monkeypatch):
    def create(api, image, host_config, **options):
        return create_container(api, image, host_config=host_config | {"CpuQuota": 0}, **options)

    Docker().build_image()
    create_container = docker.APIClient.create_container
    monkeypatch.setattr(docker.APIClient, "create_container", create)
    with pytest.raises(SandboxUnavailable, match=r"can't limit a container's cpu\."):
        Docker().start(Limits(), [], print)


@pytest.mark.docker
@pytest.mark.filterwarnings("ignore:docker-credential-absent")
@pytest.mark.parametrize("requirements", [(), ("pandas",)], ids=["own base", "named base"])
@pytest.mark.parametrize(
    "config", [{"credsStore": "absent"}, {"credHelpers": {"registry.invalid": "absent"}}]
)
def test_a_missing_credential_helper_stops_no_build(monkeypatch, tmp_path, config, requirements):
    base, tag = Docker().build_image(), f"toolscript-test:{os.getpid()}"
    (tmp_path / "config.json").write_text(json.dumps(config))
    monkeypatch.setenv("DOCKER_CONFIG", str(tmp_path))
    with connect() as api:
        context = {"Dockerfile": f"FROM {base}".encode()}
        ensure_image(
            api, replace(make_recipe(None, []), tag=tag, context=context, requirements=requirements), print
        )
        assert api.images(tag)
        api.remove_image(tag)


def test_an_unknown_backend_is_refused():
    with pytest.raises(UsageError, match="'auto', 'docker', 'local'"):
        choose_backend("none")


def test_only_the_oldest_images_are_stale():
    images = [f"toolscript-sandbox:{tag}" for tag in ("a-4", "a-3", "b-1", "a-2", "a-1", "c-1", "d-1", "e-1")]
    stale = stale_tags([*images, "toolscript-python:e", "toolscript-python:a"])
    assert stale == ["toolscript-sandbox:a-1", "toolscript-sandbox:e-1", "toolscript-python:e"]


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
