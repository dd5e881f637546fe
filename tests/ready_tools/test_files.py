import os
import random

import pytest

from tests.ready_tools.calling import caller
from toolscript import Permissions, ToolError, UsageError
from toolscript_tools import allow_viewing, file_tools, memory_tool, text_editor_tool

EDITOR = "str_replace_based_edit_tool"


@pytest.fixture
def outside(tmp_path):
    folder = tmp_path / "inside-not"
    folder.mkdir()
    (folder / "secret.txt").write_text("secret")
    return folder


@pytest.fixture
def inside(tmp_path, outside):
    folder = tmp_path / "inside"
    (folder / "docs").mkdir(parents=True)
    (folder / "docs" / "a.md").write_text("one\ntwo\n")
    (folder / "to-folder").symlink_to(outside)
    (folder / "to-file").symlink_to(outside / "secret.txt")
    (folder / "to-nothing").symlink_to(outside / "new.txt")
    (folder / "loop").symlink_to("loop")
    return folder


def contents(folder):
    return {path.name: path.read_text() for path in folder.iterdir()}


def test_files_are_listed_read_written_edited_moved_and_deleted(inside):
    call = caller(file_tools(inside))
    call("write_file", path="new/b.txt", text="héllo")
    call("edit_file", path="new/b.txt", old="llo", new="ron")
    call("move_file", path="new/b.txt", new_path="c.txt")
    assert call("read_file", path="c.txt") == "héron"
    assert call("list_files") == [{"path": "c.txt", "size": 6}, {"path": "docs/a.md", "size": 8}]
    assert [entry["path"] for entry in call("list_files", pattern="**/*.md")] == ["docs/a.md"]
    call("delete_file", path="c.txt")
    assert not (inside / "c.txt").exists()


def test_each_effect_is_declared(inside):
    assert [tool.effect for tool in file_tools(inside)] == ["read"] * 2 + ["write"] * 3 + ["destructive"]
    assert [tool.name for tool in file_tools(inside, read_only=True)] == ["list_files", "read_file"]


@pytest.mark.parametrize(
    "path",
    [
        "../inside-not/secret.txt",
        "docs/../../inside-not/secret.txt",
        "missing/../to-file",
        "to-file",
        "to-folder/secret.txt",
        "to-folder/new.txt",
        "to-nothing",
        "loop/../to-file",
        "loop/../to-folder/new.txt",
        "{outside}/secret.txt",
    ],
)
def test_no_path_leads_outside(inside, outside, path):
    call = caller([*file_tools(inside), text_editor_tool(inside)])
    path = path.format(outside=outside)
    for name, arguments in [
        ("read_file", {}),
        ("list_files", {}),
        ("write_file", {"text": "x"}),
        ("edit_file", {"old": "secret", "new": "x"}),
        (EDITOR, {"command": "view"}),
        (EDITOR, {"command": "create", "file_text": "x"}),
    ]:
        with pytest.raises(ToolError, match="outside the folder"):
            call(name, path=path, **arguments)
    assert contents(outside) == {"secret.txt": "secret"}


def test_no_sequence_of_calls_reaches_outside(inside, outside):
    chance, call = random.Random(1), caller([memory_tool(inside)])
    parts = ["..", ".", "docs", "to-folder", "to-file", "loop", "inside", "inside-not", "secret.txt", "x"]
    successes = 0
    for _ in range(400):
        path, other = ("/memories/" + "/".join(chance.choices(parts, k=chance.randint(1, 4))) for _ in "12")
        command = chance.choice(["view", "create", "rename", "delete"])
        try:
            said = call("memory", command=command, path=path, old_path=path, new_path=other, file_text="x")
        except ToolError as error:
            assert str(inside) not in str(error)
        else:
            successes += 1
            assert "\tsecret" not in said
    assert successes > 20
    assert contents(outside) == {"secret.txt": "secret"}
    assert sorted(path.name for path in inside.parent.iterdir()) == ["inside", "inside-not"]


def test_a_hard_link_is_not_written_through(inside, outside):
    os.link(outside / "secret.txt", inside / "twin")
    caller(file_tools(inside))("edit_file", path="twin", old="secret", new="changed")
    assert contents(outside) == {"secret.txt": "secret"}


def test_deleting_a_link_spares_its_target(inside):
    (inside / "shortcut").symlink_to("docs/a.md")
    caller(file_tools(inside))("delete_file", path="shortcut")
    assert (inside / "docs/a.md").exists()


@pytest.mark.parametrize(
    ("name", "arguments", "message"),
    [
        ("write_file", {"path": "docs/a.md", "text": ""}, "already exists"),
        ("move_file", {"path": "latin", "new_path": "docs/a.md"}, "already exists"),
        ("edit_file", {"path": "docs/a.md", "old": "o", "new": ""}, "more than once"),
        ("edit_file", {"path": "docs/a.md", "old": "", "new": "x"}, "not in the file"),
        ("edit_file", {"path": "docs/a.md", "old": "one", "new": "\ud800"}, "UTF-8"),
        ("delete_file", {"path": "."}, "can't be moved or deleted"),
        ("delete_file", {"path": "docs"}, "directory|not permitted"),
        ("read_file", {"path": "latin"}, "UTF-8"),
        ("read_file", {"path": "pipe"}, "not a regular file"),
        ("read_file", {"path": "missing"}, "No such file"),
        ("read_file", {"path": "a\0b"}, "not a valid path"),
    ],
)
def test_a_bad_call_says_why_and_loses_nothing(inside, name, arguments, message):
    (inside / "latin").write_bytes(b"caf\xe9")
    os.mkfifo(inside / "pipe")
    with pytest.raises(ToolError, match=message):
        caller(file_tools(inside))(name, **arguments)
    assert contents(inside / "docs") == {"a.md": "one\ntwo\n"}


def test_a_missing_folder_is_refused(tmp_path):
    with pytest.raises(UsageError, match="not a folder"):
        file_tools(tmp_path / "missing")


def test_the_editor_keeps_line_endings_and_mode(inside):
    script = inside / "run.bat"
    script.write_bytes(b"one\r\ntwo\r\nend")
    script.chmod(0o750)
    call = caller([text_editor_tool(inside)])
    call(EDITOR, command="str_replace", path="run.bat", old_str="one\ntwo", new_str="1\n2")
    call(EDITOR, command="insert", path=str(script), insert_line=3, insert_text="after")
    assert script.read_bytes() == b"1\r\n2\r\nend\r\nafter\r\n"
    assert script.stat().st_mode & 0o777 == 0o750
    assert call(EDITOR, command="view", path="run.bat", view_range=[3, 3]) == "     3\tend\r\n"
    with pytest.raises(ToolError, match="The commands are"):
        call(EDITOR, command="delete", path="run.bat")


def test_viewing_can_be_allowed_alone(inside):
    editor = text_editor_tool(inside)
    call = caller([editor], Permissions(allow=[allow_viewing(editor)]))
    assert call(EDITOR, command="view", path="docs") == "docs/a.md"
    with pytest.raises(ToolError, match="Denied"):
        call(EDITOR, command="create", path="docs/a.md", file_text="")


def test_a_view_after_a_failed_round_is_fresh(inside):
    editor = text_editor_tool(inside)
    view, create = {"command": "view", "path": "a"}, {"command": "create", "path": "a", "file_text": ""}
    assert editor.key(view) != editor.key(view)
    assert editor.key(create) == editor.key(create)


def test_memory_lives_under_its_own_root(tmp_path):
    call = caller([memory_tool(tmp_path / "memory")])
    assert call("memory", command="view", path="/memories") == "/memories is empty."
    call("memory", command="create", path="/memories/people/ada.md", file_text="likes tea")
    call("memory", command="rename", old_path="/memories/people", new_path="/memories/friends")
    assert call("memory", command="view", path="/memories") == "/memories/friends/\n/memories/friends/ada.md"
    with pytest.raises(ToolError, match="can't be moved or deleted"):
        call("memory", command="delete", path="/memories/")
    call("memory", command="delete", path="/memories/friends")
    assert not list((tmp_path / "memory").iterdir())
