"""Installs compiled packages from the index into an image. It runs as a script in the build.

A name and a version don't identify a package: a private one may have a stranger's namesake on a public index.
So pip runs no package's code here, and the build fails unless each has the sources that the host has.
"""

import hashlib
import json
import shutil
import subprocess
import sys
import tempfile
from importlib import metadata
from pathlib import Path


def fingerprint(installed: metadata.Distribution) -> list[str]:
    """Digests of a package's Python sources, which its wheels for all platforms share. With none, of its summary."""
    files = [
        file
        for file in installed.files or []
        if file.suffix in (".py", ".pyi") and Path(file.locate()).exists()
    ]
    sources = [source for file in files if (source := file.read_binary().replace(b"\r", b"").strip())]
    parts = sources or [str(installed.metadata.get_all("Summary")).encode()]
    return sorted({hashlib.sha256(part).hexdigest()[:16] for part in parts})


def install(wanted: dict[str, list[str]], folder: str) -> None:
    """`wanted` maps each `name==version` to its fingerprint on the host. Exits with the reason on a failure."""
    pip = [sys.executable, "-I", "-m", "pip", "install", "--no-cache-dir", "--no-deps", "--only-binary=:all:"]
    with tempfile.TemporaryDirectory() as fetched:
        if wanted and subprocess.call([*pip, f"--target={fetched}", *wanted]):
            sys.exit(f"pip could not get a wheel for each of {', '.join(wanted)}.")
        for requirement, expected in wanted.items():
            found = metadata.distributions(name=requirement.partition("==")[0], path=[fetched])
            same = {digest for installed in found for digest in fingerprint(installed)}.intersection(expected)
            if 2 * len(same) < len(expected):  # A few files do differ between platforms.
                sys.exit(f"The package index's {requirement} is not the package that this machine has.")
        Path(fetched).chmod(0o755)  # The copy gives `folder` this mode.
        shutil.copytree(fetched, folder, dirs_exist_ok=True)


if __name__ == "__main__":
    install(json.loads(Path(sys.argv[1]).read_bytes()), sys.argv[2])
