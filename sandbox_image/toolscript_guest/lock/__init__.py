"""The local backend's lock: Landlock for files, seccomp for all else, and no capabilities."""
