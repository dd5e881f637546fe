"""Compiles what an installer left uncompiled. A locked worker can't, and would parse pandas at each start."""

import compileall
import os
import subprocess
import sys
import threading
from functools import cache
from pathlib import Path

from toolscript.sandbox.backends.contents import GUEST, contents

_compiling = threading.Lock()


def ensure_bytecode(packages: tuple[str, ...]) -> None:
    with _compiling:
        _compile(packages)


@cache
def _compile(packages: tuple[str, ...]) -> None:
    if os.access(GUEST, os.W_OK):
        compileall.compile_dir(GUEST, quiet=2, optimize=0)
    if bare := [path for path in contents(packages).packages.values() if _lacks_bytecode(path)]:
        command = [
            sys.executable,
            "-I",
            "-S",
            "-m",
            "compileall",
            "-j0",
            "-x",
            "/(pandas|numpy)/(.*/)?tests/",
        ]
        subprocess.run([*command, *bare], stdin=subprocess.DEVNULL, capture_output=True, check=False)


def _lacks_bytecode(package: Path) -> bool:
    compiled = package / "__pycache__" / f"__init__.{sys.implementation.cache_tag}.pyc"
    return (package / "__init__.py").exists() and not compiled.exists() and os.access(package, os.W_OK)
