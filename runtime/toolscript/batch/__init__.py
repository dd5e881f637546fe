"""Many tasks at once, here or on a Ray cluster. `run.py` is the place to start reading."""
