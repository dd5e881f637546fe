"""The way of a tool call, for programs, classic mode and MCP alike. Start at `pipeline.py`."""
