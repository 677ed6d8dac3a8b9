"""Asks Claude Code what it loads from a variant and a workspace. No model is called, and no hook or server runs."""

import json
import os
import re
import subprocess
import threading
from collections.abc import Iterator
from contextlib import contextmanager, suppress
from dataclasses import dataclass
from pathlib import Path
from typing import Any

from bench.agents.claude_code import files
from bench.agents.credentials import NO_KEY
from bench.agents.host.write_files import filled_in, write_tree
from bench.content.files import BlobStore, Tree
from bench.errors import Stopped
from bench.experiment.loading.variants.builder import CREDENTIAL_VARIABLES
from bench.experiment.model import Variant
from bench.experiment.secrets.placeholders import Secrets

ANSWER_SECONDS = 120
CLOSED_PORT = "http://127.0.0.1:1"
QUESTIONS: dict[str, dict[str, str]] = {
    "get_context_usage": {"detail": "summary"},  # the default form makes 36 API calls, to count tokens
    "get_skills_dialog": {},  # also has the skills that only the user can start
}
PATHS_KEY = re.compile(rb"""(?m)^(["']?)paths\b""")


@dataclass(frozen=True)
class Inventory:
    """Paths are config/…, workspace/… or plugins/…, and absolute for a file from outside."""

    instructions: list[str]
    skills_and_agents: list[str]  # the files of those that the model is told of
    later: list[str]  # rules and skills that wait for the agent to touch a matching file
    skill_names: set[str]
    agent_names: set[str]
    plugins: list[str]  # their folders


def listed_files(context: dict[str, Any]) -> list[dict[str, Any]]:
    """Pick the subagents, skills and commands that come from a file out of an answer to get_context_usage."""
    skills = (context.get("skills") or {}).get("skillFrontmatter", ())
    return [item for item in (*context["agents"], *skills) if item.get("path")]


def take_inventory(variant: Variant, workspace: Tree, folder: Path, contents: BlobStore, secrets: Secrets) -> Inventory:
    """Write the variant and the workspace into `folder`, and list what Claude Code loads from them."""
    config = files.config_folder(folder)
    write_tree(workspace, folder / "workspace", contents, secrets)
    files.write_config(variant, filled_in(variant.settings, config, secrets), folder, contents, secrets)
    plugins = files.write_plugins(variant, folder, contents, secrets)

    def names(items: list[dict[str, Any]]) -> list[str]:
        return [files.name_of(Path(item["path"]), folder, config) for item in items]

    first_answers = _ask(folder, plugins, with_plugins=bool(plugins))
    unscoped_answers = first_answers
    delivered = [config / path for path in variant.config]
    delivered += [folder / "workspace" / path for path in workspace]
    if _disable_path_scopes(delivered):
        unscoped_answers = _ask(folder, plugins)

    at_start = first_answers["get_context_usage"]
    instructions = names(at_start["memoryFiles"])
    skills_and_agents = names(listed_files(at_start))
    unscoped = unscoped_answers["get_context_usage"]
    all_files = names(unscoped["memoryFiles"] + listed_files(unscoped))
    return Inventory(
        instructions=instructions,
        skills_and_agents=skills_and_agents,
        later=[name for name in all_files if name not in instructions + skills_and_agents],
        skill_names={skill["name"] for skill in unscoped_answers["get_skills_dialog"]["skills"]},
        agent_names={agent["agentType"] for agent in at_start["agents"] if agent.get("path")},
        plugins=names(first_answers.get("reload_plugins", {}).get("plugins", [])),
    )


def _disable_path_scopes(paths: list[Path]) -> bool:
    """Rename the key `paths` in rules and skills, and return whether any had it.

    They then load at the start, which tells the files that load later from those that never load.
    """
    is_changed = False
    for path in paths:
        is_scopable = path.name == "SKILL.md" or (path.suffix == ".md" and "rules" in path.parts)
        if is_scopable and path.is_file() and not path.is_symlink():
            data, replacements = PATHS_KEY.subn(rb"\1unused", path.read_bytes())
            if replacements:
                path.write_bytes(data)
                is_changed = True
    return is_changed


def _ask(folder: Path, plugins: list[Path], *, with_plugins: bool = False) -> dict[str, Any]:
    """Start Claude Code, and return its answer to each question."""
    questions = dict(QUESTIONS)
    if with_plugins:
        questions["reload_plugins"] = {}
    # AGENTS.md is listed only once a turn has begun. This one is never sent.
    turn = {"type": "user", "message": {"role": "user", "content": "Hello."}, "shouldQuery": False}
    with _started(folder, plugins) as process, suppress(BrokenPipeError):
        assert process.stdin and process.stdout
        messages = (json.loads(line) for line in process.stdout if line.startswith(b"{"))
        process.stdin.write(_request("initialize", {}) + f"{json.dumps(turn)}\n".encode())
        process.stdin.flush()
        for message in messages:
            if message["type"] == "result":
                break
        process.stdin.write(b"".join(_request(name, details) for name, details in questions.items()))
        process.stdin.close()
        replies = [message["response"] for message in messages if message["type"] == "control_response"]
        answers = {reply["request_id"]: reply["response"] for reply in replies if reply["subtype"] == "success"}
        if answers.keys() >= questions.keys():
            return answers
    errors = (folder / "errors").read_text(errors="replace")
    last_words = " ".join(errors.split())[-300:] or "nothing"
    raise Stopped(f"Claude Code didn't say what it loads from this configuration. It said: {last_words}")


def _request(name: str, details: dict[str, str]) -> bytes:
    request = {"type": "control_request", "request_id": name, "request": {"subtype": name, **details}}
    return f"{json.dumps(request)}\n".encode()


@contextmanager
def _started(folder: Path, plugins: list[Path]) -> Iterator[subprocess.Popen[bytes]]:
    """Start Claude Code with no credential, hook or server, and a home of its own."""
    config = files.config_folder(folder)
    pinned = dict.fromkeys(CREDENTIAL_VARIABLES, "") | {
        "ANTHROPIC_API_KEY": NO_KEY,
        "ANTHROPIC_BASE_URL": CLOSED_PORT,
        "HTTPS_PROXY": CLOSED_PORT,
        "CLAUDE_CODE_DISABLE_NONESSENTIAL_TRAFFIC": "1",
        "CLAUDE_CODE_DISABLE_AUTO_MEMORY": "1",
        "CLAUDE_CODE_ENABLE_TELEMETRY": "",
    }
    env = pinned | {
        "PATH": os.environ.get("PATH", os.defpath),
        "HOME": str(config.parent),
        "CLAUDE_CONFIG_DIR": str(config),
        "CLAUDE_CODE_TMPDIR": str(folder / "tmp"),
    }
    settings = {"disableAllHooks": True, "apiKeyHelper": "", "sandbox": {"enabled": False}, "env": pinned}
    command = [files.executable(), "--print", "--verbose", "--input-format=stream-json", "--output-format=stream-json"]
    command += [f"--setting-sources={','.join(files.SETTING_SOURCES)}", f"--settings={json.dumps(settings)}"]
    command += ["--strict-mcp-config", "--permission-mode=default", *(f"--plugin-dir={path}" for path in plugins)]
    pipe = subprocess.PIPE
    with (
        (folder / "errors").open("wb") as errors,
        subprocess.Popen(command, cwd=folder / "workspace", env=env, stdin=pipe, stdout=pipe, stderr=errors) as process,
    ):
        deadline = threading.Timer(ANSWER_SECONDS, process.kill)
        deadline.start()
        try:
            yield process
        finally:
            deadline.cancel()
            process.kill()
