import pytest

from toolscript import Sandbox


@pytest.fixture(scope="module")
def box(backend, tmp_path_factory):
    with Sandbox(backend=backend, output_dir=tmp_path_factory.mktemp("out")) as box:
        yield box
