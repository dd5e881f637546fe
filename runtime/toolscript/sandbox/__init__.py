"""Running a program: the session, the link, the backends and the files."""
