"""`executor="ray"`: each task is one Ray task, which runs the loop, the sandbox and the tools on a worker.

The driver keeps all that is shared, secret or must outlive a node: the client, MCP servers, limits, approvals,
files and journals. `worker.py` asks for them over a `line.py`, and `desk.py` answers.
"""
