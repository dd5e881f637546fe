"""Which installed distributions enter a sandbox, and which files are theirs."""

import csv
import re
from collections.abc import Iterable, Iterator, Sequence
from dataclasses import dataclass
from functools import cache
from importlib import metadata
from importlib.util import find_spec
from pathlib import Path

from packaging.requirements import InvalidRequirement, Requirement
from packaging.utils import canonicalize_name

from toolscript.errors import UsageError

# What the guest itself imports, and what programs get when it is installed: `data`, `documents` and `stats`.
REQUIRED = (
    "betteroffice-xlsx",
    "chardet",
    "formualizer",
    "jinja2",  # for pandas' `df.style`
    "lxml",
    "msgpack",
    "openpyxl",
    "pandas",
    "pillow",
    "pyarrow",
    "python-calamine",
    "tzdata",
    "xlrd",
    "xlsxwriter",
)
OPTIONAL = (
    *("duckdb", "matplotlib", "polars"),
    *("pdfplumber", "python-docx"),
    *("rapidfuzz", "scikit-learn", "scipy", "statsmodels", "tabulate"),
)

_ALWAYS_NOTABLE = ("pandas", "numpy", "openpyxl", "xlsxwriter")
_NOTABLE_IF_INSTALLED = {
    **{name: name for name in ("polars", "duckdb", "pyarrow", "matplotlib", "scipy", "statsmodels")},
    "sklearn": "scikit-learn",
    "rapidfuzz": "rapidfuzz",
    "tabulate": "tabulate",
}
"""The distribution of each import name."""
_LINUX = {"sys_platform": "linux", "platform_system": "Linux", "os_name": "posix"}  # Whatever the host is.
_METADATA_FILES = ("METADATA", "entry_points.txt", "top_level.txt")


@dataclass(frozen=True, slots=True)
class Distribution:
    """`paths` maps a name under site-packages to the host's file or folder. `record` changes with them."""

    name: str
    version: str
    paths: dict[str, Path]
    extensions: list[Path]
    record: str
    editable: bool
    is_compiled: bool
    """Whether it has code for this platform only."""


def notable_modules(packages: Sequence[str]) -> list[str]:
    """The import names worth telling the model."""
    names = [*_ALWAYS_NOTABLE, *(name for name, of in _NOTABLE_IF_INSTALLED.items() if is_installed(of))]
    for package in map(parse_requirement, packages):
        modules = {re.split(r"[/.]", path)[0] for path in _describe(_find(package)).paths if _is_code(path)}
        names += sorted(name for name in modules if name.isidentifier() and not name.startswith("_"))
    return list(dict.fromkeys(names))


@cache
def wanted(packages: tuple[str, ...]) -> list[Distribution]:
    """The guest's distributions and the user's, with all that they depend on."""
    asked = [*REQUIRED, *filter(is_installed, OPTIONAL), *packages]
    pending = [parse_requirement(package) for package in asked]
    found = {canonicalize_name(package.name): _find(package) for package in pending}
    seen: set[tuple[str, str]] = set()
    while pending:
        package = pending.pop()
        name = canonicalize_name(package.name)
        if name in found or is_installed(name):
            installed = found[name] = found.get(name) or metadata.distribution(name)
            extras = {extra for extra in ("", *package.extras) if (name, extra) not in seen}
            seen.update((name, extra) for extra in extras)
            pending += _dependencies(installed, extras)
    return [_describe(found[name]) for name in sorted(found)]


def parse_requirement(package: str) -> Requirement:
    try:
        return Requirement(package)
    except (InvalidRequirement, TypeError):
        raise UsageError(f"packages= takes names such as 'scipy', not {package!r}.") from None


@cache
def is_installed(name: str) -> bool:
    return any(True for _ in metadata.distributions(name=name))


def _find(package: Requirement) -> metadata.Distribution:
    """By its name on the package index, or else by the name that imports it."""
    names = (
        [package.name] if is_installed(package.name) else metadata.packages_distributions().get(package.name)
    )
    if names:
        installed = metadata.distribution(names[0])
        if not package.specifier or package.specifier.contains(installed.version, prereleases=True):
            return installed
    raise UsageError(
        f"The sandbox takes its packages from this Python, which lacks {package}. Run: pip install '{package}'"
    )


def _dependencies(installed: metadata.Distribution, extras: set[str]) -> Iterator[Requirement]:
    for line in (installed.requires or []) if extras else []:
        # Most lines are for extras, and parsing them all would triple the time that this module takes.
        if "extra ==" not in line or extras != {""}:
            needed = Requirement(line)
            if not needed.marker or any(
                needed.marker.evaluate({**_LINUX, "extra": extra}) for extra in extras
            ):
                yield needed


def _describe(installed: metadata.Distribution) -> Distribution:
    record = installed.read_text("RECORD") or ""
    files = [row[0] for row in csv.reader(record.splitlines()) if row]
    paths = {name: Path(str(installed.locate_file(name))) for name in _roots(files)}
    headers = installed.metadata
    editable = not any(map(_is_code, paths))
    extensions = [Path(str(installed.locate_file(file))) for file in files if file.endswith(".so")]
    if editable:
        modules = installed.read_text("top_level.txt") or re.sub(r"[-.]", "_", headers["Name"].lower())
        paths.update(_found_by_import(modules.split()))
        extensions = [
            file for path in paths.values() for file in (path, *path.rglob("*.so")) if file.suffix == ".so"
        ]
    is_compiled = bool(extensions) or any(file.endswith((".pyd", ".dll", ".dylib")) for file in files)
    return Distribution(headers["Name"], headers["Version"], paths, extensions, record, editable, is_compiled)


def _roots(files: list[str]) -> list[str]:
    """Whole packages, and single files elsewhere: a namespace's folder may be shared with another distribution."""
    packages = {file.removesuffix("__init__.py") for file in files if file.endswith("/__init__.py")}
    tops = tuple(p for p in packages if not any(p != other and p.startswith(other) for other in packages))
    loose = [file for file in files if not file.startswith(tops) and _may_enter(file)]
    return sorted(
        root for root in (*(top.rstrip("/") for top in tops), *loose) if not root.startswith(("..", "/"))
    )


def _may_enter(file: str) -> bool:
    folder, _, name = file.partition("/")
    if folder.endswith(".dist-info"):
        return name in _METADATA_FILES
    return not file.endswith((".pth", ".pyc")) and not file.startswith(("__editable__", "_editable_"))


def _is_code(path: str) -> bool:
    return not path.partition("/")[0].endswith((".dist-info", ".libs"))


def _found_by_import(modules: Iterable[str]) -> Iterator[tuple[str, Path]]:
    """For an editable install, or a system package, whose record lists no code."""
    for module in modules:
        if module.isidentifier() and (spec := find_spec(module)) and spec.origin:
            path = Path(spec.origin).parent if spec.submodule_search_locations else Path(spec.origin)
            yield module if spec.submodule_search_locations else path.name, path
