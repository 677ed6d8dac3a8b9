"""An ACP agent that does what each prompt says. A prompt is a JSON list of steps."""

import json
import os
import subprocess
import sys
import time


def send(**message):
    print(json.dumps({"jsonrpc": "2.0", **message}), flush=True)


def update(kind, session="s", /, **fields):
    send(method="session/update", params={"sessionId": session, "update": {"sessionUpdate": kind, **fields}})


def say(text):
    update("agent_message_chunk", content={"type": "text", "text": text})


def ask(method, **params):
    send(id="ask", method=method, params={"sessionId": "s", **params})
    return json.loads(sys.stdin.readline())


def permit(kind, title="tool", path=None):
    call = {
        "toolCallId": f"{kind}{title}{path}",
        "kind": kind,
        "title": title,
        "locations": [{"path": path}] * bool(path),
    }
    options = [{"optionId": name, "name": name, "kind": name} for name in ("allow_always", "allow_once", "reject_once")]
    say(ask("session/request_permission", toolCall=call, options=options)["result"]["outcome"]["optionId"] + " ")


def request(method, **params):
    answer = ask(method, **params)
    say("refused " if "error" in answer else f"{(answer['result'] or {}).get('content', 'written')} ")


def flood():
    while True:
        print("junk " * 20)


STEPS = {
    "say": say,
    "update": update,
    "permit": permit,
    "read": lambda path, **more: request("fs/read_text_file", path=path, **more),
    "write": lambda path: request("fs/write_text_file", path=path, content="new"),
    "shell": lambda command: say(subprocess.run(command, shell=True, capture_output=True, text=True).stdout),
    "print": lambda text, **more: print(text, flush=True, **more),
    "aside": lambda text: update("agent_message_chunk", "other", content={"type": "text", "text": text}),
    "hang": lambda: time.sleep(600),
    "crash": lambda: sys.exit("it crashed"),
    "flood": flood,
    "session": lambda: say(json.dumps(seen)),
}

if len(sys.argv) > 1:
    STEPS[sys.argv[1]]()
seen = {}
for line in sys.stdin:
    message = json.loads(line)
    seen[method := message["method"]] = message["params"]
    reply = {"result": {"protocolVersion": 1, "sessionId": "s", "stopReason": "end_turn"}}
    for name, *rest in json.loads(message["params"]["prompt"][0]["text"]) if method == "session/prompt" else ():
        if name == "reply":
            reply = rest[0]
        else:
            options = rest.pop() if rest and isinstance(rest[-1], dict) else {}
            STEPS[name](*(one.replace("$PWD", os.getcwd()) for one in rest), **options)  # noqa: PTH109
    if "id" in message:
        send(id=message["id"], **reply)
