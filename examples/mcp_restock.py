"""Call an MCP server's tools from a program. Needs: pip install 'toolscript[mcp]'

    python examples/mcp_restock.py

The server, mcp_warehouse.py, runs as a child process. `trusted` takes its word for which tools only read,
and a rule allows small orders. Nobody is there to ask, so a larger order is denied.
"""

import sys
from pathlib import Path

from stand_in import run_example

from toolscript import MCPServer, Permissions, Rule

TASK = "Bring every part that has fewer than 5 in stock up to its target. Tell me which you couldn't order."

PROGRAM = """\
parts = await list_parts()
levels = await get_stock.map([{"part": part} for part in parts])
orders = [{"part": s["part"], "count": s["target"] - s["count"]} for s in levels if s["count"] < 5]
results = await order_part.map(orders, return_exceptions=True)
refused = [order["part"] for order, result in zip(orders, results) if isinstance(result, ToolError)]
print(f"Checked {len(parts)} parts and ordered {len(orders) - len(refused)}. Not ordered: {refused}")
"""

if __name__ == "__main__":
    warehouse = MCPServer(
        command=[sys.executable, Path(__file__).with_name("mcp_warehouse.py")], trusted=True
    )
    small_orders = Rule("order_part", when=lambda arguments: arguments["count"] <= 100)
    run_example(TASK, [warehouse], permissions=Permissions(allow=[small_orders]), scripted_program=PROGRAM)
