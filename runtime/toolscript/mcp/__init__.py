"""MCP in both directions: `client` uses other servers' tools, and `server` serves `run_python`.

The MCP SDK is imported only when a connection is opened.
"""

from toolscript.mcp.client import MCPServer

__all__ = ["MCPServer"]
