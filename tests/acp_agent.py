"""An ACP agent that does what each prompt says. A prompt is a JSON list of steps."""

import json
import os
import subprocess
import sys
import time

USUAL_REPLY = {"result": {"protocolVersion": 1, "sessionId": "s", "stopReason": "end_turn"}}  # fits every request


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
    locations = [{"path": path}] if path else []
    call = {"toolCallId": f"{kind}{title}{path}", "kind": kind, "title": title, "locations": locations}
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
}


def follow(steps):
    """Take a prompt's steps, and return the reply to it."""
    reply = USUAL_REPLY
    for name, *arguments in steps:
        if name == "reply":
            reply = arguments[0]
        else:
            options = arguments.pop() if arguments and isinstance(arguments[-1], dict) else {}
            STEPS[name](*(argument.replace("$PWD", os.getcwd()) for argument in arguments), **options)  # noqa: PTH109
    return reply


if len(sys.argv) > 1:
    STEPS[sys.argv[1]]()
for line in sys.stdin:
    message = json.loads(line)
    reply = USUAL_REPLY
    if message["method"] == "session/prompt":
        reply = follow(json.loads(message["params"]["prompt"][0]["text"]))
    if "id" in message:
        send(id=message["id"], **reply)
