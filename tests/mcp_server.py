"""A real MCP server with one tool, over the transport named by the first argument."""

import os
import sys

from mcp.server.mcpserver import MCPServer

server = MCPServer("test")


@server.tool()
def ping() -> str:
    """Answer with pong."""
    return f"pong {os.environ.get('SERVICE_TOKEN', '')}".strip()


server.run(sys.argv[1], **({"host": "127.0.0.1", "port": int(sys.argv[2])} if sys.argv[2:] else {}))
