"""Times each command against a simulated endpoint with no latency. Compare figures only within one run.

python benchmarks/speed.py [claude-code] [messages] [mining] [help]
"""

import json
import os
import random
import re
import subprocess
import sys
import tempfile
import time
from concurrent.futures import ThreadPoolExecutor
from importlib.metadata import version
from pathlib import Path
from statistics import median
from uuid import uuid4

from rig import BENCH, rig, write_experiment

from bench.agents.access import KEYS
from bench.agents.claude_code.launch import executable
from bench.agents.rehearsal import Endpoint
from bench.agents.sandbox import why_no_sandbox

RUNS, AT_ONCE, ROUNDS = 80, 4, 5


def timed(*command):
    """Seconds and peak megabytes."""
    start = time.perf_counter()
    with tempfile.TemporaryFile() as errors:
        process = subprocess.Popen(command, stdin=subprocess.DEVNULL, stdout=subprocess.DEVNULL, stderr=errors)
        _, status, usage = os.wait4(process.pid, 0)
        errors.seek(0)
        assert status == 0, errors.read().decode()
    return time.perf_counter() - start, usage.ru_maxrss / (1 << 20 if sys.platform == "darwin" else 1 << 10)


def floor(sandboxed, as_sdk=True):
    """The bundled binary from a thread pool, each run in folders of its own, with bench's sandbox settings."""

    def one(number):
        with tempfile.TemporaryDirectory() as name:
            config, workspace = Path(name, "config"), Path(name, "workspace")
            config.mkdir(), workspace.mkdir()
            (config / "CLAUDE.md").write_text("Be brief.")
            sandbox = {  # as in agents/claude_code/bounds.py
                "enabled": True,
                "failIfUnavailable": True,
                "autoAllowBashIfSandboxed": True,
                "allowUnsandboxedCommands": False,
                "filesystem": {
                    "denyRead": [str(Path.cwd()), os.environ["TMPDIR"], f"{config}/settings.json"],
                    "allowRead": [str(workspace), str(config), f"{name}/tmp", f"{name}/plugins"],
                    "allowManagedReadPathsOnly": True,
                },
                "network": {"allowedDomains": [], "allowManagedDomainsOnly": True, "allowAllUnixSockets": False},
                "credentials": {
                    "envVars": [{"name": key, "mode": "deny"} for key in (*KEYS, "CLAUDE_CODE_OAUTH_TOKEN")]
                },
            }
            command = [executable(), "-p", f"Explain PROMPT-{number}.", "--output-format=json"]
            command += ["--model=claude-sonnet-5", "--permission-mode=acceptEdits", "--setting-sources=user,project"]
            for layer in ("--settings", "--managed-settings") if sandboxed else ():
                command += [layer, json.dumps({"sandbox": sandbox})]
            env = os.environ | {"CLAUDE_CONFIG_DIR": str(config), "CLAUDE_CODE_DISABLE_AUTO_MEMORY": "1"}
            if as_sdk:  # seeing this, Claude Code sets its sandbox up with nested user namespaces, as it does for bench
                env["CLAUDE_AGENT_SDK_VERSION"] = version("claude-agent-sdk")
            subprocess.run(command, cwd=workspace, env=env, stdin=subprocess.DEVNULL, capture_output=True, check=True)

    start = time.perf_counter()
    with ThreadPoolExecutor(AT_ONCE) as pool:
        list(pool.map(one, range(RUNS)))
    return time.perf_counter() - start


def claude_code():
    for sandboxed in (False,) if why_no_sandbox() else (True, False):
        file = write_experiment("cc", RUNS // 4, 4, agent={"model": "claude-sonnet-5", "sandbox": sandboxed})
        floors = {"floor": True} | ({"floor without the SDK's variable": False} if sandboxed else {})
        rounds = [
            [timed(BENCH, "run", file, "--new", f"-j{AT_ONCE}")[0], *(floor(sandboxed, one) for one in floors.values())]
            for _ in range(ROUNDS)
        ]
        print(f"{RUNS} Claude Code runs, sandbox {'on' if sandboxed else 'off'}: {median(r[0] for r in rounds):.1f} s")
        for column, name in enumerate(floors, 1):
            ratios = sorted(one[0] / one[column] for one in rounds)
            print(
                f"  {name}: {median(one[column] for one in rounds):.1f} s, "
                f"ratio {median(ratios):.2f} ({ratios[0]:.2f} to {ratios[-1]:.2f})"
            )


def messages():
    for runs in (80, 1000, 10_000):
        file = write_experiment(f"m{runs}", runs // 4, 4, agent={"kind": "messages", "model": "claude-sonnet-5"})
        steps = {"run": ("run", file), "run again": ("run", file), "judge": ("judge",), "report": ("report",)}
        for step, arguments in (steps | {"report again": ("report",), "status": ("status",)}).items():
            seconds, megabytes = timed(BENCH, *arguments)
            print(f"{runs:,} Messages API runs, {step}: {seconds:.2f} s, {megabytes:.0f} MB")


def write_history(folder, gigabytes):
    """Sessions of five prompts in 30 projects. As in real ones, most bytes are tool results; 3% are replies."""
    rng, folder = random.Random(0), Path(folder)
    code = Path(json.__file__).with_name("decoder.py").read_text()
    words = sorted(set(re.findall(r"[a-z]{3,}", Path(os.__file__).read_text())))
    folder.mkdir()
    size = 0
    while size < gigabytes * 1e9:
        rows, about = [], {"cwd": f"/code/{rng.randrange(30)}", "timestamp": "2026-03-01T12:00:00Z"}
        for _ in range(5):
            rows.append(("user", "Explain " + " ".join(rng.choices(words, k=rng.randrange(3, 80)))))
            for _ in range(8):
                reply = "\n".join(f"- **{rng.choice(words)}** {' '.join(rng.choices(words, k=12))}" for _ in range(2))
                rows.append(("assistant", [{"type": "text", "text": reply}]))
                rows.append(("assistant", [{"type": "tool_use", "name": "Read", "input": {"file_path": "a.py"}}]))
                rows.append(("user", [{"type": "tool_result", "content": code[: rng.randrange(len(code))]}]))
        lines = (
            json.dumps({"type": kind, "uuid": uuid4().hex, "message": {"model": "m", "content": content}} | about)
            for kind, content in rows
        )
        size += (folder / f"{uuid4()}.jsonl").write_text("\n".join(lines))


def mining():
    write_history("history", 1)
    parse = "import glob, json\nfor name in glob.glob('history/*'):\n for line in open(name): json.loads(line)"
    base = timed(sys.executable, "-c", parse)[0]
    print(f"1 GB of history, floor (parsing each line): {base:.1f} s")
    for what in ("prompts", "setpoints"):
        seconds, megabytes = timed(BENCH, "mine", what, "--from", "history")
        print(f"  mine {what}: {seconds:.1f} s, ratio {seconds / base:.1f}, {megabytes:.0f} MB")


def help_():
    ours, base = (
        median(timed(*command)[0] for _ in range(15))
        for command in ((BENCH, "--help"), (sys.executable, "-c", "import typer"))
    )
    print(f"--help: {ours:.2f} s, floor (importing typer) {base:.2f} s")


if __name__ == "__main__":
    parts = {"help": help_, "claude-code": claude_code, "messages": messages, "mining": mining}
    with rig(Endpoint()):
        for name in sys.argv[1:] or parts:
            parts[name]()
