"""The tools of MCP servers. The SDK is imported only when a server is opened."""

from toolscript.mcp.server import MCPServer

__all__ = ["MCPServer"]
