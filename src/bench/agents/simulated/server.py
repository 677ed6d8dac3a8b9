"""A simulated Messages API on loopback, which the real Claude Code binary accepts."""

import json
import threading
import uuid
from collections.abc import Mapping
from http.server import BaseHTTPRequestHandler, ThreadingHTTPServer
from typing import Any, Self

from bench.agents.simulated.model import Json, reply_to


class RequestHandler(BaseHTTPRequestHandler):
    protocol_version = "HTTP/1.1"
    disable_nagle_algorithm = True
    server: "SimulatedServer"

    def do_POST(self) -> None:
        body = self.rfile.read(int(self.headers.get("content-length", 0)))
        if self.path.partition("?")[0] == "/v1/messages":
            self.server.answer(self, json.loads(body))
        else:
            status = 200 if "count_tokens" in self.path else 404
            self.send(json.dumps({"input_tokens": len(body) // 4}), status)

    def send(self, body: str, status: int = 200, headers: Mapping[str, object] | None = None) -> None:
        data = body.encode()
        self.send_response(status)
        self.send_header("content-type", "text/event-stream" if body.startswith("event:") else "application/json")
        for name, value in {"content-length": len(data), **(headers or {})}.items():
            self.send_header(name, str(value))
        self.end_headers()
        self.wfile.write(data)

    def log_message(self, format: str, *args: Any) -> None:
        pass


class SimulatedServer(ThreadingHTTPServer):
    request_queue_size = 256

    def __init__(self) -> None:
        super().__init__(("127.0.0.1", 0), RequestHandler)
        self.url = f"http://127.0.0.1:{self.server_port}"

    def __enter__(self) -> Self:
        threading.Thread(target=self.serve_forever, args=(0.05,), daemon=True).start()
        return self

    def __exit__(self, *_: object) -> None:
        self.shutdown()
        self.server_close()

    def answer(self, handler: RequestHandler, request: Json) -> None:
        handler.send(encode(request, [reply_to(request)]))

    def handle_error(self, request: Any, client_address: Any) -> None:
        pass  # an agent that was stopped hangs up


def encode(request: Json, blocks: list[Json], stop_reason: str | None = None) -> str:
    """Write the body of a reply, as a stream of events if the request asked for one."""
    blocks = [block | {"id": f"toolu_{uuid.uuid4().hex}"} if "input" in block else block for block in blocks]
    stop_reason = stop_reason or ("tool_use" if any("input" in block for block in blocks) else "end_turn")
    usage = {"input_tokens": len(json.dumps(request)) // 4, "output_tokens": len(json.dumps(blocks)) // 4}
    message = {"id": f"msg_{uuid.uuid4().hex}", "type": "message", "role": "assistant", "model": request["model"]}
    if not request.get("stream"):
        return json.dumps(message | {"content": blocks, "stop_reason": stop_reason, "usage": usage})

    opening: Json = message | {"content": [], "stop_reason": None, "usage": usage | {"output_tokens": 1}}
    events: list[Json] = [{"type": "message_start", "message": opening}]
    for index, block in enumerate(blocks):
        events += _block_events(index, block)
    events += [
        {"type": "message_delta", "delta": {"stop_reason": stop_reason}, "usage": usage},
        {"type": "message_stop"},
    ]
    return "".join(f"event: {event['type']}\ndata: {json.dumps(event)}\n\n" for event in events)


def _block_events(index: int, block: Json) -> list[Json]:
    kind = block["type"]
    if kind == "tool_use":
        empty: Json = block | {"input": {}}
        delta = {"type": "input_json_delta", "partial_json": json.dumps(block["input"])}
    else:
        empty = block | {kind: ""}
        delta = {"type": f"{kind}_delta", kind: block[kind]}
    return [
        {"type": "content_block_start", "index": index, "content_block": empty},
        {"type": "content_block_delta", "index": index, "delta": delta},
        {"type": "content_block_stop", "index": index},
    ]
