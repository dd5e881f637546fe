import os
import signal
from functools import cache
from pathlib import Path

import pytest

from tests.backends.old_kernels import ask_for_landlock
from toolscript.backends import local


@cache
def engine_answers():
    import docker

    try:
        with docker.from_env(timeout=10).api as api:
            return api.ping()
    except Exception:
        return False


def pytest_configure():
    """A shell starts a background job with Ctrl-C ignored, and some tests press it."""
    signal.signal(signal.SIGINT, signal.default_int_handler)


def pytest_runtest_setup(item):
    if item.get_closest_marker("docker") and not engine_answers():
        if os.environ.get("TOOLSCRIPT_REQUIRE_DOCKER"):
            pytest.fail("No Docker engine answers, and TOOLSCRIPT_REQUIRE_DOCKER is set.")
        pytest.skip("no Docker engine answers")


@pytest.hookimpl(wrapper=True)
def pytest_runtest_makereport(item, call):
    """Off Linux, a test that asks for the local backend is skipped."""
    report = yield
    if not local.can_be_copied() and call.excinfo and "local backend needs Linux" in str(call.excinfo.value):
        report.outcome, report.longrepr = "skipped", (str(item.path), 0, "the local backend needs Linux")
    return report


@pytest.fixture(scope="session", autouse=True)
def landlock_version():
    """TOOLSCRIPT_LANDLOCK=1 runs the local backend as a kernel with that version of Landlock would."""
    with pytest.MonkeyPatch.context() as patch:
        if version := os.environ.get("TOOLSCRIPT_LANDLOCK"):
            ask_for_landlock(patch, int(version))
        yield


@pytest.fixture(scope="session", params=[pytest.param("docker", marks=pytest.mark.docker), "local"])
def backend(request):
    return request.param


@pytest.fixture(scope="session")
def public_data():
    """The folder of public spreadsheets and tool catalogues, which the project doesn't ship."""
    folder = os.environ.get("TOOLSCRIPT_PUBLIC_DATA")
    if not folder:
        pytest.skip("TOOLSCRIPT_PUBLIC_DATA is not set")
    return Path(folder).resolve()


@pytest.fixture(autouse=True)
def isolated(tmp_path, monkeypatch):
    """No test writes into the checkout or reaches the real API."""
    monkeypatch.chdir(tmp_path)
    for name in ("ANTHROPIC_API_KEY", "ANTHROPIC_AUTH_TOKEN", "ANTHROPIC_BASE_URL"):
        monkeypatch.delenv(name, raising=False)
