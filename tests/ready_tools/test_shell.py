import pytest

from tests.ready_tools.calling import caller
from tests.ready_tools.processes import ends
from toolscript import Permissions, ToolError, UsageError
from toolscript_tools import allow_commands, shell_tool


def test_a_command_runs_in_its_folder_without_the_hosts_secrets(tmp_path, monkeypatch):
    monkeypatch.setenv("SOME_TOKEN", "secret")
    call = caller([shell_tool(tmp_path, env={"GIVEN": "yes"})])
    done = call("run_shell", command='echo "$(pwd) $GIVEN $SOME_TOKEN"; echo oops >&2; exit 3')
    assert done == {"exit_code": 3, "stdout": f"{tmp_path} yes \n", "stderr": "oops\n"}


def test_it_asks_each_time_even_after_always():
    asked = []
    call = caller([shell_tool()], Permissions(approve=lambda requests: asked.extend(requests) or "always"))
    call("run_shell", command="true")
    call("run_shell", command="echo")
    assert len(asked) == 2


@pytest.mark.parametrize(
    ("command", "printed"),
    [
        ("echo", "\n"),
        ("echo a  b", "a b\n"),
        ("echo 'a; $(b)' \"c|d\"", "a; $(b) c|d\n"),
        ("printf ok", "ok"),
    ],
)
def test_a_rule_lets_its_plain_commands_through(command, printed):
    call = caller([shell_tool()], Permissions(allow=[allow_commands("echo *", "printf ok")]))
    assert call("run_shell", command=command)["stdout"] == printed


@pytest.mark.parametrize(
    "command",
    [
        *(f"echo a{joint}touch made" for joint in ["; ", " && ", " || ", " | ", " & ", "\n", "\r", " #'\n"]),
        "echo $(touch made)",
        "echo `touch made`",
        'echo "$(touch made)"',
        'echo "`touch made`"',
        "echo \\'; touch made; echo \\'",
        'echo "\'"; touch made; echo "\'"',
        "echo a > made",
        "echo <(touch made)",
        "echo *",
        "echo 'open",
        "echoes",
        "PATH=. echo",
        "printf ok more",
        "",
    ],
)
def test_nothing_can_be_chained_to_an_allowed_command(tmp_path, command):
    call = caller([shell_tool()], Permissions(allow=[allow_commands("echo *", "printf ok")]))
    with pytest.raises(ToolError, match="Denied"):
        call("run_shell", command=command)
    assert not (tmp_path / "made").exists()


@pytest.mark.parametrize("commands", [[], ["*"], ["ls; ls"], ["ls*"], [""]])
def test_a_rule_that_could_never_match_is_refused(commands):
    with pytest.raises(UsageError, match="plain commands"):
        allow_commands(*commands)


def test_a_background_process_ends_with_its_command():
    assert ends(int(caller([shell_tool()])("run_shell", command="sleep 600 & echo $!")["stdout"]))


def test_a_timeout_ends_all_that_the_command_started(tmp_path):
    with pytest.raises(ToolError, match=r"(?i)unknown"):
        caller([shell_tool(timeout=1)])("run_shell", command="sleep 600 & echo $! > pid; wait")
    assert ends(int((tmp_path / "pid").read_text()))


def test_a_flood_is_cut_and_says_so():
    printed = caller([shell_tool()])("run_shell", command="head -c 3000000 /dev/zero")["stdout"]
    assert printed == "\0" * 1_000_000 + "\n[2,000,000 more bytes were cut]"
