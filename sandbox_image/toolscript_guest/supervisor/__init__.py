"""Starts, watches and stops the workers of one sandbox, and exits when the host's link closes."""
