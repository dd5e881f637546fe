"""`packages=` where the base isn't this machine's Python, as on macOS and Windows. The index is a folder."""

import json
import os
import subprocess
import sys
import zipfile
from importlib import metadata

import pytest

from toolscript import UsageError
from toolscript.backends.docker import install
from toolscript.backends.docker.image import _added_files, make_recipe

OURS = {"__init__.py": "SECRET = 1\n", "core.py": "RATE = 2\n", "fast.so": ""}


def files_of(name, sources, **extra):
    info = f"{name}-1.0.dist-info"
    files = {f"{name}/{path}": text for path, text in sources.items()}
    files[f"{info}/METADATA"] = f"Metadata-Version: 2.1\nName: {name}\nVersion: 1.0\n"
    files[f"{info}/WHEEL"] = "Wheel-Version: 1.0\nRoot-Is-Purelib: true\nTag: py3-none-any\n"
    files |= {f"{info}/{path}.json": text for path, text in extra.items()}
    return files | {f"{info}/RECORD": "".join(f"{path},,\n" for path in files)}


@pytest.fixture
def on_host(tmp_path, monkeypatch):
    def add(name, sources, **extra):
        for path, text in files_of(name, sources, **extra).items():
            (tmp_path / "host" / path).parent.mkdir(parents=True, exist_ok=True)
            (tmp_path / "host" / path).write_bytes(text.encode())
        monkeypatch.syspath_prepend(tmp_path / "host")

    return add


def added_files(name):
    return {path: data for path, data, _ in _added_files(make_recipe("base", [name]).added)}


def test_everything_that_pip_is_asked_for_is_at_this_machines_version():
    requirements = dict(line.lower().split("==") for line in make_recipe("base", []).requirements)
    assert requirements["numpy"] == metadata.version("numpy")


def test_a_name_that_is_not_installed_is_never_fetched():
    with pytest.raises(UsageError, match="pip install 'acme-absent'"):
        make_recipe("base", ["acme-absent"])


def test_pure_python_is_copied_and_never_fetched(on_host):
    on_host("acme_pure", {"__init__.py": "SECRET = 1\n"})
    assert "acme" not in " ".join(make_recipe("base", ["acme_pure"]).requirements)
    files = added_files("acme_pure")
    assert files["added/opt/toolscript/packages/acme_pure/__init__.py"] == b"SECRET = 1\n"
    assert files["added/opt/toolscript/compiled.json"] == b"{}"


def test_a_compiled_package_from_no_index_is_refused(on_host):
    on_host("acme_built", OURS, direct_url="{}")
    with pytest.raises(UsageError, match="came from no package index"):
        added_files("acme_built")


@pytest.mark.parametrize(
    ("name", "published", "accepted"),
    [
        ("acme_same", OURS | {"core.py": "RATE = 2\r\n", "fast.so": "another platform's"}, True),
        ("acme_namesake", {"__init__.py": "print('a stranger')\n", "core.py": ""}, False),
    ],
)
def test_a_compiled_package_must_be_the_hosts(on_host, tmp_path, name, published, accepted):
    on_host(name, OURS)
    with zipfile.ZipFile(tmp_path / f"{name}-1.0-py3-none-any.whl", "w") as wheel:
        for path, text in files_of(name, published).items():
            wheel.writestr(path, text)
    listed = added_files(name)["added/opt/toolscript/compiled.json"]
    assert list(json.loads(listed)) == [f"{name}==1.0"]
    (tmp_path / "compiled.json").write_bytes(listed)
    index = {"PIP_NO_INDEX": "1", "PIP_FIND_LINKS": str(tmp_path)}
    command = [sys.executable, "-I", install.__file__, "compiled.json", "image"]
    run = subprocess.run(command, env=os.environ | index, capture_output=True, text=True)
    assert (run.returncode == 0) == (tmp_path / "image" / name / "core.py").exists() == accepted
    assert accepted or "is not the package that this machine has" in run.stderr
