"""The options that commands share. A command takes them as keywords, and makes `Options` of them."""

from collections.abc import Callable, Iterator
from dataclasses import dataclass
from pathlib import Path
from typing import TYPE_CHECKING, Any, TypeVar

import click

from toolscript.errors import UsageError

if TYPE_CHECKING:
    from toolscript import Limits, Permissions

Command = TypeVar("Command", bound=Callable[..., Any])

FILE = click.Path(exists=True, dir_okay=False, path_type=Path)
NEW_FILE = click.Path(dir_okay=False, writable=True, path_type=Path)
FOLDER = click.Path(file_okay=False, path_type=Path)
POSITIVE = click.FloatRange(0, min_open=True)
COUNT = click.IntRange(1)


def _together(*options: Callable[[Any], Any]) -> Callable[[Command], Command]:
    def add(command: Command) -> Command:
        for option in reversed(options):
            command = option(command)
        return command

    return add


def _many(*names: str, help: str, **settings: Any) -> Callable[[Command], Command]:
    return click.option(*names, multiple=True, help=f"{help} Repeatable.", **settings)


json_option = click.option("--json", "as_json", is_flag=True, help="Write only JSON to stdout.")
package_option = _many("--package", "packages", metavar="NAME", help="An installed package for programs.")
backend_option = click.option(
    "--backend", type=click.Choice(["auto", "docker", "local"]), default="auto", help="The kind of sandbox."
)

tool_options = _together(
    _many(
        "--tools", "tools_files", type=FILE, metavar="FILE.py", help="Its TOOLS, else its public functions."
    ),
    _many("--mcp-config", "mcp_configs", type=FILE, help="MCP servers, as mcpServers JSON."),
    _many("--allow", metavar="GLOB", help="Run these tools without asking."),
    _many("--deny", metavar="GLOB", help="Never run these tools."),
    click.option("--dry-run", is_flag=True, help="Record writes and run none."),
    click.option(
        "--search",
        type=click.Choice(["keyword", "hybrid"]),
        default="keyword",
        help="How to find among many tools.",
    ),
)

file_options = _together(
    _many("--file", "files", type=click.Path(exists=True, path_type=Path), help="An input file or folder."),
    click.option(
        "--out", "output_dir", type=FOLDER, help="For outputs. Default: new, under toolscript-output/."
    ),
)

sandbox_options = _together(
    backend_option,
    package_option,
    click.option(
        "--timeout", type=POSITIVE, metavar="SECONDS", help="One program's own time, waits left out."
    ),
    click.option("--wall-timeout", type=POSITIVE, metavar="SECONDS", help="One program's time, all told."),
    click.option("--memory-mb", type=COUNT, metavar="N", help="The sandbox's memory."),
    click.option("--disk-mb", type=COUNT, metavar="N", help="The sandbox's disk."),
    click.option("--max-calls", type=click.IntRange(0), metavar="N", help="Tool calls in one program."),
)

row_model_option = click.option(
    "--row-model", metavar="ID", help="The model behind ask_model. It is sent rows."
)
max_cost_option = click.option("--max-cost", type=POSITIVE, metavar="USD", help="Stop at this cost.")

model_options = _together(
    click.option("--model", metavar="ID", help="The Claude model."),
    row_model_option,
    _many("--private", metavar="NAME", help="A column or field whose values the model must not see."),
    click.option("--system", metavar="TEXT", help="Your own instructions to the model."),
    click.option("--max-rounds", type=COUNT, metavar="N", help="Stop a task after this many rounds."),
    max_cost_option,
)

later_option = click.option(
    "--later", is_flag=True, help="With --run-dir: pause at a call that needs approval, and don't ask now."
)

mode_option = click.option(
    "--mode",
    type=click.Choice(["auto", "program", "classic"]),
    help="auto is program, with fallback to classic.",
)


@dataclass(frozen=True, kw_only=True)
class Options:
    """What the shared options ask for, in the library's terms. `None` leaves the library's default."""

    tools_files: tuple[Path, ...] = ()
    mcp_configs: tuple[Path, ...] = ()
    allow: tuple[str, ...] = ()
    deny: tuple[str, ...] = ()
    dry_run: bool = False
    search: str = "keyword"
    files: tuple[Path, ...] = ()
    output_dir: Path | None = None
    backend: str = "auto"
    packages: tuple[str, ...] = ()
    timeout: float | None = None
    wall_timeout: float | None = None
    memory_mb: int | None = None
    disk_mb: int | None = None
    max_calls: int | None = None
    model: str | None = None
    row_model: str | None = None
    private: tuple[str, ...] = ()
    later: bool = False
    system: str | None = None
    max_rounds: int | None = None
    max_cost: float | None = None
    mode: str | None = None

    def tools(self) -> list[Any]:
        """Import the tools files and read the MCP configurations."""
        from toolscript.tools.tools_file import load_tools

        tools = [tool for path in self.tools_files for tool in load_tools(path)]
        for path in self.mcp_configs:
            from toolscript import MCPServer

            tools += MCPServer.from_config(path)
        return tools

    def limits(self) -> "Limits":
        from toolscript import Limits

        return Limits(**self._given("timeout", "wall_timeout", "memory_mb", "disk_mb", "max_calls"))

    def permissions(self, approve: Callable[..., Any] | None = None) -> "Permissions":
        from toolscript import Permissions

        approve = (lambda requests: "later") if self.later else approve
        return Permissions(allow=self.allow, deny=self.deny, approve=approve, dry_run=self.dry_run)

    def for_sandbox(self) -> dict[str, Any]:
        """Keywords for `Sandbox`, other than tools, files and permissions."""
        return {"limits": self.limits(), **self._given("backend", "packages", "search")}

    def for_agent(self) -> dict[str, Any]:
        """Keywords for `Agent`, other than tools and permissions."""
        return self.for_sandbox() | self._given(
            "model", "row_model", "private", "system", "max_rounds", "max_cost", "mode"
        )

    def _given(self, *names: str) -> dict[str, Any]:
        return {name: getattr(self, name) for name in names if getattr(self, name) is not None}


def read_lines(path: Path) -> Iterator[str]:
    """Read a UTF-8 file that an argument names, where "-" is standard input."""
    try:
        with click.open_file(path, encoding="utf-8-sig") as file:
            yield from file
    except UnicodeDecodeError as error:
        name = "The input" if str(path) == "-" else path
        raise UsageError(f"{name} is not UTF-8 text ({error}). Save it as UTF-8.") from error
