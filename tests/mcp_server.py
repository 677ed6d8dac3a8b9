"""An MCP server with one tool.

Given a transport, and a port if that needs one, it is the `mcp` library's own server. The library takes over a second
to import. So with no argument, it is the least that a client needs on standard input and output.
"""

import json
import os
import sys


def ping() -> str:
    """Answer with pong."""
    return f"pong {os.environ.get('SERVICE_TOKEN', '')}".strip()


def serve_with_library(transport, port=None):
    from mcp.server.mcpserver import MCPServer

    server = MCPServer("test")
    server.tool()(ping)
    address = {"host": "127.0.0.1", "port": int(port)} if port else {}
    server.run(transport, **address)


def answer(request):
    match request["method"]:
        case "initialize":
            version = request["params"]["protocolVersion"]
            info = {"name": "test", "version": "1"}
            return {"result": {"protocolVersion": version, "capabilities": {"tools": {}}, "serverInfo": info}}
        case "tools/list":
            tool = {"name": "ping", "description": ping.__doc__, "inputSchema": {"type": "object", "properties": {}}}
            return {"result": {"tools": [tool]}}
        case "tools/call":
            return {"result": {"content": [{"type": "text", "text": ping()}]}}
    return {"error": {"code": -32601, "message": "Method not found"}}


def serve_without_library():
    for line in sys.stdin:
        request = json.loads(line)
        if "id" in request:
            print(json.dumps({"jsonrpc": "2.0", "id": request["id"], **answer(request)}), flush=True)


if sys.argv[1:]:
    serve_with_library(*sys.argv[1:])
else:
    serve_without_library()
