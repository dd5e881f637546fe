"""Listeners to the event stream: metrics, progress, traces and the report."""
