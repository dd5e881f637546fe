"""Saved jobs: one program that does a finished task again, with no model. It is checked when saved and when run."""
