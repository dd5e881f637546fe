"""The way of one tool call: checks, permissions, idempotency, limits, workers and retries."""
