"""What a `run_dir` stores, so that a task survives a crash."""
