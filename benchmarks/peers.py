"""The same work done without bench: by the bare binary, and by promptfoo and Inspect where they are on the PATH."""

import json
import os
import shutil
import subprocess
import tempfile
import time
from concurrent.futures import ThreadPoolExecutor
from importlib.metadata import version
from pathlib import Path

from rig import MODEL, timed

from bench.agents.claude_code.files import executable
from bench.agents.credentials import KEYS

VARIANTS = 4
INSPECT_TASK = """
from inspect_ai import Task, task
from inspect_ai.dataset import Sample

@task
def questions():
    return Task(dataset=[Sample(input=f"Explain PROMPT-{{n}}.") for n in range({runs})])
"""


def sandbox_settings(config, workspace):
    """As in agents/claude_code/bounds.py."""
    return {
        "enabled": True,
        "failIfUnavailable": True,
        "autoAllowBashIfSandboxed": True,
        "allowUnsandboxedCommands": False,
        "filesystem": {
            "denyRead": [str(Path.cwd()), os.environ["TMPDIR"], f"{config}/settings.json"],
            "allowRead": [str(workspace), str(config), f"{config.parent}/tmp", f"{config.parent}/plugins"],
            "allowManagedReadPathsOnly": True,
        },
        "network": {"allowedDomains": [], "allowManagedDomainsOnly": True, "allowAllUnixSockets": False},
        "credentials": {"envVars": [{"name": key, "mode": "deny"} for key in (*KEYS, "CLAUDE_CODE_OAUTH_TOKEN")]},
    }


def floor(runs, at_once, sandboxed):
    """The bundled binary from a thread pool, each run in folders of its own. Nothing is proved or stored."""

    def one(number):
        with tempfile.TemporaryDirectory() as name:
            config, workspace = Path(name, "config"), Path(name, "workspace")
            config.mkdir(), workspace.mkdir()
            (config / "CLAUDE.md").write_text("Be brief.")
            command = [executable(), "-p", f"Explain PROMPT-{number}.", "--output-format=json"]
            command += [f"--model={MODEL}", "--permission-mode=acceptEdits", "--setting-sources=user,project"]
            for layer in ("--settings", "--managed-settings") if sandboxed else ():
                command += [layer, json.dumps({"sandbox": sandbox_settings(config, workspace)})]
            env = os.environ | {"CLAUDE_CONFIG_DIR": str(config), "CLAUDE_CODE_DISABLE_AUTO_MEMORY": "1"}
            env["CLAUDE_AGENT_SDK_VERSION"] = version(
                "claude-agent-sdk"
            )  # as under any SDK; its sandbox then does more
            subprocess.run(command, cwd=workspace, env=env, stdin=subprocess.DEVNULL, capture_output=True, check=True)

    start = time.perf_counter()
    with ThreadPoolExecutor(at_once) as pool:
        list(pool.map(one, range(runs)))
    return time.perf_counter() - start


def promptfoo(runs, providers, at_once):
    tests = [{"vars": {"number": number}} for number in range(runs // len(providers))]
    config = {"prompts": ["Explain PROMPT-{{number}}."], "providers": providers, "tests": tests}
    Path("promptfoo.json").write_text(json.dumps(config))
    if not os.path.lexists("node_modules"):  # it looks for the Claude Agent SDK beside its configuration
        Path("node_modules").symlink_to(Path(shutil.which("promptfoo")).parents[1])
    options = ["--no-cache", "--no-table", "--no-progress-bar", *([f"-j{at_once}"] if at_once else [])]
    return timed("promptfoo", "eval", "-c", "promptfoo.json", *options)


def promptfoo_on_claude_code(runs, at_once, sandboxed):
    providers = []
    for number in range(VARIANTS):
        (workspace := Path(tempfile.mkdtemp())).joinpath("CLAUDE.md").write_text(f"Be brief. VARIANT-{number}")
        config = {
            "model": MODEL,
            "working_dir": str(workspace),
            "setting_sources": ["project"],
            "allow_all_tools": True,
            "permission_mode": "acceptEdits",
            "path_to_claude_code_executable": executable(),
        }
        config |= {"sandbox": sandbox_settings(workspace / "config", workspace)} if sandboxed else {}
        providers.append({"id": "anthropic:claude-agent-sdk", "label": f"v{number}", "config": config})
    return promptfoo(runs, providers, at_once)


def promptfoo_on_messages(runs, at_once):
    return promptfoo(runs, [{"id": f"anthropic:messages:{MODEL}", "label": f"v{n}"} for n in range(VARIANTS)], at_once)


def inspect_on_messages(runs, at_once):
    Path("questions.py").write_text(INSPECT_TASK.format(runs=runs))
    options = [f"--model=anthropic/{MODEL}", f"--max-connections={at_once}", "--display=none"]
    return timed("inspect", "eval", "questions.py", *options)
