"""The MCP server that mcp_restock.py starts. It knows nothing of toolscript."""

from mcp.server import MCPServer
from mcp.types import ToolAnnotations
from pydantic import BaseModel

server = MCPServer("warehouse")


class Stock(BaseModel):
    part: str
    count: int
    target: int


STOCK = {f"P{n:03}": Stock(part=f"P{n:03}", count=n * 7 % 50, target=60 if n else 500) for n in range(200)}


@server.tool(annotations=ToolAnnotations(read_only_hint=True))
def list_parts() -> list[str]:
    """Return the number of every part."""
    return list(STOCK)


@server.tool(annotations=ToolAnnotations(read_only_hint=True))
def get_stock(part: str) -> Stock:
    """Return how many of a part there are, and how many there should be."""
    return STOCK[part]


@server.tool(annotations=ToolAnnotations(destructive_hint=False))
def order_part(part: str, count: int) -> Stock:
    """Order more of a part, and return its new stock."""
    STOCK[part].count += count
    return STOCK[part]


if __name__ == "__main__":
    server.run()
