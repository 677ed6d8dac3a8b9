"""Gemini's API and OpenAI's Responses API on loopback, as far as Gemini CLI and Codex need them."""

import json
import uuid

from bench.agents.simulated.server import RequestHandler, SimulatedServer

# What every reply reports. 20 of the 30 output tokens are thinking, and 400 of the 1000 input tokens are cached.
GEMINI_USAGE = {
    "promptTokenCount": 1000,
    "cachedContentTokenCount": 400,
    "candidatesTokenCount": 10,
    "thoughtsTokenCount": 20,
    "totalTokenCount": 1030,
}
OPENAI_USAGE = {
    "input_tokens": 1000,
    "input_tokens_details": {"cached_tokens": 400},
    "output_tokens": 30,
    "output_tokens_details": {"reasoning_tokens": 20},
    "total_tokens": 1030,
}


class Call(RequestHandler):
    def do_POST(self):
        body = self.rfile.read(int(self.headers["content-length"]))
        self.server.answer(self, json.loads(body))

    def stream(self, events):
        self.send_response(200)
        self.send_header("content-type", "text/event-stream")
        self.end_headers()
        for event in events:
            self.wfile.write(f"data: {json.dumps(event)}\n\n".encode())
        self.close_connection = True


class ScriptedApi(SimulatedServer):
    """Gives the `replies` in order, and then starts again.

    A reply is a text, a tool call from `support.tool`, or a function that writes to the connection itself.
    """

    def __init__(self):
        super().__init__()
        self.RequestHandlerClass = Call
        self.replies = ["Done."]
        self.requests = []

    def answer(self, call, body):
        if self.is_aside(call, body):
            call.send("{}", 400)
            return
        self.requests.append({"path": call.path, "headers": dict(call.headers), "body": body})
        reply = self.replies[(len(self.requests) - 1) % len(self.replies)]
        if callable(reply):
            reply(call, body)
        else:
            call.stream(self.events(reply))


class GeminiApi(ScriptedApi):
    def is_aside(self, call, body):
        return ":streamGenerateContent" not in call.path

    def events(self, reply):
        if isinstance(reply, str):
            part = {"text": reply}
        else:
            part = {"functionCall": {"name": reply["name"], "args": reply["input"]}}
        return [
            {"candidates": [{"content": {"role": "model", "parts": [part]}}]},
            {"candidates": [{"finishReason": "STOP"}], "usageMetadata": GEMINI_USAGE},
        ]


class ResponsesApi(ScriptedApi):
    def is_aside(self, call, body):
        """The adapter asks a second model for the session's title."""
        return "format" in (body.get("text") or {})

    def events(self, reply):
        item = {"id": f"item_{uuid.uuid4().hex}"}
        deltas = []
        if isinstance(reply, str):
            item |= {"type": "message", "role": "assistant", "content": []}
            deltas.append({"type": "response.output_item.added", "item": dict(item)})
            deltas.append({"type": "response.output_text.delta", "delta": reply})
            item["content"] = [{"type": "output_text", "text": reply}]
        else:  # Codex's models call every tool from JavaScript
            code = f"text(await tools.{reply['name']}({json.dumps(reply['input'])}))"
            item |= {"type": "custom_tool_call", "call_id": item["id"], "name": "exec", "input": code}
        return [
            {"type": "response.created", "response": {"id": "response"}},
            *deltas,
            {"type": "response.output_item.done", "item": item},
            {"type": "response.completed", "response": {"id": "response", "usage": OPENAI_USAGE}},
        ]


def failure(status, message="scripted fault", **details):
    body = json.dumps({"error": {"message": message, **details}})
    return lambda call, request: call.send(body, status)


def broken_stream(call, request):
    """Send a reply's text, and hang up before its end."""
    events = call.server.events("half a reply")
    call.stream([event for event in events[:-1] if event.get("type") != "response.output_item.done"])


def codex_patch(text):
    return {"name": "apply_patch", "input": f"*** Begin Patch\n{text}\n*** End Patch"}
