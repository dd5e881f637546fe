"""Running the local backend as on an older kernel."""

from toolscript.backends import local

_MAIN = local._MAIN


def ask_for_landlock(patch, version):
    """The kernel gives a sandbox the rules of whichever version it asks for."""
    asking = f"from toolscript_guest.lock import landlock; landlock.kernel_version = lambda: {version}"
    patch.setattr(
        local, "_MAIN", _MAIN.replace("import toolscript_guest", f"{asking}; import toolscript_guest")
    )
