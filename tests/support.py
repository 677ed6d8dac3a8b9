"""What tests share. Only the model's endpoint is ever faked."""

import json
import os
import re
import shutil
import subprocess
import sys
import threading
import time
from pathlib import Path

import psutil
import pytest
import yaml
from forked import Forked

from bench.agents.host.sandbox import why_no_sandbox
from bench.agents.simulated.model import reply_to
from bench.agents.simulated.server import SimulatedServer, encode
from bench.web.state import background

KEY = "sk-ant-test-0123456789abcdef"
CLAUDE = {"model": "claude-sonnet-5", "tools": []}  # with no shell there is no sandbox to start
WITH_TOOLS = {"model": "claude-sonnet-5"}
MESSAGES = {"kind": "messages", "model": "claude-sonnet-5"}


class Request(dict):
    headers: dict
    at: float

    @property
    def text(self):
        return json.dumps(self, ensure_ascii=False)

    @property
    def is_judge(self):
        return "You assess how an assistant" in json.dumps(self.get("system"))

    @property
    def questions(self):
        """Of a direct judge call: each name in the schema, with its wording."""
        wording = dict(re.findall(r"(?m)^([\w.-]+): (.*)", self["system"][0]["text"]))
        return {name: wording[name] for name in self["output_config"]["format"]["schema"]["properties"]}

    @property
    def shown(self):
        return json.JSONDecoder().raw_decode(self.prompt.partition("\n")[2])[0]

    @property
    def user_blocks(self):
        contents = [message["content"] for message in self["messages"] if message["role"] == "user"]
        return [b for c in contents for b in ([{"type": "text", "text": c}] if isinstance(c, str) else c)]

    @property
    def prompt(self):
        texts = [block["text"] for block in self.user_blocks if "text" in block]
        return next(text for text in reversed(texts) if not text.startswith("<system-reminder>"))

    @property
    def tool_results(self):
        return [block for block in self.user_blocks if block["type"] == "tool_result"]


class Api(SimulatedServer):
    """The rehearsal endpoint, with a script: a function from a request to a text, a block, a list of blocks,
    a function that writes to the connection itself, or None for the simulated model's own reply."""

    def __init__(self):
        super().__init__()
        self.requests, self.script, self.headers = [], lambda request: None, lambda request: {}
        self.open = self.most_open = 0
        self.lock, self.closing = threading.Lock(), threading.Event()

    def answer(self, exchange, body):
        request = Request(body)
        request.headers, request.at = {k.lower(): v for k, v in exchange.headers.items()}, time.time()
        with self.lock:
            self.requests.append(request)
            self.open += 1
            self.most_open = max(self.most_open, self.open)
        try:
            reply = self.script(request)
        finally:
            with self.lock:
                self.open -= 1
        if callable(reply):
            reply(exchange, request)
            return
        reply = reply_to(request) if reply is None else say(reply) if isinstance(reply, str) else reply
        exchange.send(encode(request, reply if isinstance(reply, list) else [reply]), headers=self.headers(request))

    def hang(self, seconds=120):
        self.closing.wait(seconds)

    def plays(self, agent, judge=None):
        """`judge` gets a request, a question's name and its wording. It returns the answer, or one with evidence."""

        def answer(request, name, wording):
            given = judge(request, name, wording)
            given, evidence = given if isinstance(given, tuple) else (given, "")
            key = "score" if isinstance(given, int) else "answer"
            return "Some words." if name.startswith("main.") else {key: given, "evidence": evidence, "reason": "Why."}

        def script(request):
            if not request.is_judge:
                return agent(request)
            return judge and json.dumps({name: answer(request, name, q) for name, q in request.questions.items()})

        self.script = script

    @property
    def judge_calls(self):
        return [request for request in self.requests if request.is_judge]

    def uses_tools(self, *calls, then="done"):
        self.script = lambda r: None if r.is_judge else calls[n] if (n := len(r.tool_results)) < len(calls) else then


def say(text):
    return {"type": "text", "text": text}


def tool(name, /, **arguments):
    return {"type": "tool_use", "name": name, "input": arguments}


def error(status, message="scripted fault", headers=None):
    body = json.dumps({"type": "error", "error": {"type": "api_error", "message": message}})
    return lambda exchange, request: exchange.send(body, status, headers)


def stopping(reason, text="so far"):
    return lambda exchange, request: exchange.send(encode(request, [say(text)], reason))


def cut_off(before="content_block_stop", after=lambda exchange: None, text="half a reply"):
    """A stream that ends, or hangs in `after`, just before the given event."""

    def send(exchange, request):
        exchange.send_response(200)
        exchange.send_header("content-type", "text/event-stream")
        exchange.end_headers()
        exchange.wfile.write(encode(request, [say(text)]).partition(f"event: {before}")[0].encode())
        after(exchange)
        exchange.close_connection = True

    return send


def in_turn(*replies):
    """These replies one after another, and then the simulated model's."""
    waiting = list(replies)
    return lambda request: waiting.pop(0) if waiting else None


def usage_headers(status="allowed", five_hour=0.1, week=0.1, resets_in=3600, week_resets_in=86400, overage="rejected"):
    now = int(time.time())
    values = {
        "status": status,
        "reset": now + resets_in,
        "representative-claim": "five_hour",
        "5h-utilization": five_hour,
        "5h-reset": now + resets_in,
        "7d-utilization": week,
        "7d-reset": now + week_resets_in,
        "overage-status": overage,
    }
    return {f"anthropic-ratelimit-unified-{name}": value for name, value in values.items()}


def write(files, root="."):
    for name, content in files.items():
        path = Path(root, os.path.expanduser(name))  # noqa: PTH111
        path.parent.mkdir(parents=True, exist_ok=True)
        text = content if isinstance(content, str | bytes) else json.dumps(content)
        path.write_bytes(text if isinstance(text, bytes) else text.encode())


def experiment(**keys):
    """Write experiment.yaml. A number of prompts stands for that many."""
    spec = {"name": "trial", "agent": CLAUDE, "variants": {"only": {}}, "prompts": 1} | keys
    if isinstance(spec["prompts"], int):
        spec["prompts"] = [{"id": f"p{n}", "input": f"question {n}"} for n in range(spec["prompts"])]
    write({"experiment.yaml": yaml.safe_dump(spec, sort_keys=False, allow_unicode=True)})
    return Path("experiment.yaml")


def git(*arguments, day="2026-01-01"):
    """In the repository ./shop."""
    env = os.environ | dict.fromkeys(("GIT_AUTHOR_DATE", "GIT_COMMITTER_DATE"), f"{day}T00:00:00Z")
    command = ["git", "-C", "shop", "-c", "user.name=x", "-c", "user.email=x@example.com", *arguments]
    return subprocess.run(command, env=env, check=True, capture_output=True, text=True).stdout.strip()


def commit(files, day):
    write(files, "shop")
    git("init", "-b", "main", day=day)
    git("add", "-A")
    git("commit", "-m", "x", day=day)
    return git("rev-parse", "HEAD")


def text(content):
    return {"text": content}


TWO = {"plain": {}, "brief": {"user_claude_md": text("Be brief.")}}


def start(*arguments, **options):
    return Forked("bench", list(map(str, arguments)), **options)


def cli(*arguments, **options):
    with start(*arguments, **options) as process:
        out, err = process.communicate()
    assert "Traceback" not in err, err
    return subprocess.CompletedProcess(arguments, process.returncode, out, err)


def installed(*arguments):
    """The command itself, which must import what it needs."""
    command = [Path(sys.executable).with_name("bench"), *arguments]
    return subprocess.run(command, stdin=subprocess.DEVNULL, capture_output=True, text=True, timeout=200)


def wait_for(condition, seconds=60):
    deadline = time.monotonic() + seconds
    while not (result := condition()):
        assert time.monotonic() < deadline, "it never happened"
        time.sleep(0.02)
    return result


def descendants(process):
    return psutil.Process(process.pid).children(recursive=True)


def alive(processes):
    def is_alive(process):
        try:
            return process.is_running() and process.status() != psutil.STATUS_ZOMBIE
        except psutil.Error:
            return False

    return list(filter(is_alive, processes))


def left_running():
    """The test's own descendants, but for the server that forks its commands."""
    processes = alive(psutil.Process().children(recursive=True))
    return [process for process in processes if "from multiprocessing." not in " ".join(process.cmdline())]


def contents(folder):
    return {str(p.relative_to(folder)): p.read_bytes() for p in sorted(Path(folder).rglob("*")) if p.is_file()}


def need(reason):
    """Skip for a missing program, except in CI, which installs them all."""
    if reason:
        (pytest.fail if os.environ.get("CI") else pytest.skip)(reason)


def need_sandbox():
    need(why_no_sandbox())


def find_chromium():
    found = next(filter(None, map(shutil.which, ("chromium", "chromium-browser", "google-chrome"))), None)
    need(None if found else "Chromium isn't installed")
    return found


class Heard(background.RecordingObserver):
    def __contains__(self, words):
        return any(words in line for line in self.lines)
