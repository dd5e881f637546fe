import asyncio
from pathlib import Path

import pytest

from tests.sandbox.sample_tools import printed
from toolscript import InputFileError, Limits, Sandbox, UsageError


def make(name, text):
    path = Path(name)
    path.parent.mkdir(parents=True, exist_ok=True)
    path.write_text(text)
    return path


def test_files_in_and_out(backend):
    inputs = [make("jan/a.csv", "n\n1\n"), make("feb/a.csv", "n\n2\n"), make("empty.txt", "")]
    big = make("big.txt", "0123456789" * 1_000_000)
    make("docs/deep/b.txt", "b"), make("docs/.env", "secret")
    theirs = make("out/result.txt", "theirs")
    with Sandbox(backend=backend, files=[*inputs, big, "docs"], output_dir="out") as box:
        assert "'a-2.csv' is the user's feb/a.csv" in box.tool_definition["description"]
        run = box.run("import os; print(open('a-2.csv').read().split(), os.listdir('docs'))")
        assert (run.stdout, run.files) == ("['n', '2'] ['deep']\n", [])

        run = box.run("""
import shutil
from pathlib import Path
Path('a.csv').write_text('changed'); Path('result.txt').write_text('one')
os.mkdir('sub'); shutil.copy('big.txt', 'sub/copy.txt')
""")
        assert [path.name for path in run.files] == ["a.csv", "result-2.txt", "copy.txt"]
        assert Path("out/sub/copy.txt").read_text() == big.read_text()

        assert box.run("Path('result.txt').write_text('two'); 1/0").files == box.unfinished_files
        assert Path("out/result-2.txt").read_text() == "two"
        box.run("Path('result.txt').write_text('six')")
        assert (Path("out/result-2.txt").read_text(), box.unfinished_files) == ("six", [])
    assert (inputs[0].read_text(), theirs.read_text()) == ("n\n1\n", "theirs")
    assert sorted(path.name for path in Path("out").iterdir()) == [
        "a.csv",
        "result-2.txt",
        "result.txt",
        "sub",
    ]


def test_hidden_names_and_links_in_the_output_folder_are_refused():
    Path("elsewhere").mkdir(), Path("out").mkdir()
    Path("out/door").symlink_to("../elsewhere")
    with Sandbox(backend="local", output_dir="out") as box:
        run = box.run(
            "import os; os.mkdir('.ssh'); open('.ssh/key', 'w').close(); open('a\\nb', 'w').close()"
        )
        assert run.files == [] and ".ssh/key" in run.summary
        run = box.run("os.mkdir('door'); open('door/x', 'w').close()")
        assert run.error.kind == "limit" and "leads out" in run.summary
    assert list(Path("elsewhere").iterdir()) == []


def test_the_default_folder_is_made_only_for_a_file():
    with Sandbox(backend="local") as box:
        box.run("1")
        assert not Path("toolscript-output").exists()
        (path,) = box.run("open('x', 'w').close()").files
    assert path.parent.parent == Path("toolscript-output").absolute()


def test_files_are_back_after_the_whole_sandbox_is_lost(backend):
    with Sandbox(backend=backend, files=[make("in.txt", "in")], output_dir="out") as box:
        box.run("with open('made.txt', 'w') as f: f.write('made')")
        box._worker._environment.close()
        box.run("1")
        assert printed(box, "print(open('in.txt').read(), open('made.txt').read())") == "in made"


def test_a_changed_input_can_be_added_again():
    with Sandbox(backend="local", files=make("a.txt", "old")) as box:
        asyncio.run(box.add_files([make("a.txt", "new")]))
        assert printed(box, "print(open('a.txt').read())") == "new"


def test_bad_files_are_refused_before_anything_starts():
    with pytest.raises(InputFileError, match=r"missing\.csv does not exist"):
        Sandbox(files=["missing.csv"])
    with pytest.raises(InputFileError, match="disk_mb"):
        Sandbox(files=[make("big", "x" * 2_000_000)], limits=Limits(disk_mb=1))
    with pytest.raises(UsageError, match="output_dir"):
        Sandbox(output_dir=make("file", ""))


def test_an_output_folder_that_cannot_be_made_is_refused_at_once():
    Path("dangling").symlink_to("nowhere/at/all")
    for folder in ("dangling/out", "n" * 300):
        with pytest.raises(UsageError, match="output_dir"):
            Sandbox(output_dir=folder)
    Sandbox(output_dir="new/out")
    assert [path.name for path in Path().iterdir()] == ["dangling"]
