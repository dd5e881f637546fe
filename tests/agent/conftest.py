import pytest


@pytest.fixture(autouse=True)
def no_pauses_between_tries(monkeypatch):
    monkeypatch.setattr("toolscript.agent.model._PAUSES", (0, 0, 0))


@pytest.fixture
def no_engine(monkeypatch, tmp_path):
    """With backend="docker", no sandbox can be had."""
    monkeypatch.setenv("DOCKER_HOST", f"unix://{tmp_path}/none.sock")
