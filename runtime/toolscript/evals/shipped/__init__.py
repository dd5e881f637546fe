"""The cases that come with toolscript, with their tools and files."""
