"""What a `run_dir` stores, so that a task survives a crash. `agent/runner.py` resumes a task from it."""
