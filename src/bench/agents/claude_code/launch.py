"""The options that start one Claude Code process, in a folder of its own."""

import json
import os
import re
import shutil
import sys
from dataclasses import replace
from functools import cache
from pathlib import Path
from typing import Any

import claude_agent_sdk
from claude_agent_sdk import ClaudeAgentOptions

from bench.agents import environment
from bench.agents.access import Access
from bench.agents.claude_code.bounds import Bounds, without_wider_rights
from bench.agents.delivery import write_tree
from bench.agents.processes import MARK
from bench.agents.protocol import Fault, Question, Surroundings, Task
from bench.agents.sandbox import temporary_folder
from bench.experiment.draft import CONFIG_FOLDER, CREDENTIAL_VARIABLES, patched
from bench.experiment.files import MB
from bench.experiment.model import Agent

# Such variables are configuration too, and would silently apply to every variant.
CONFIGURING = re.compile(r"(ANTHROPIC_|CLAUDE|MAX_THINKING_TOKENS|MAX_MCP_|DISABLE_PROMPT_CACHING|OLDPWD|GIT_DIR)\w*")
KEPT = re.compile(
    r"CLAUDE_CODE_(CLIENT_\w+|CERT_STORE|DISABLE_NONESSENTIAL_TRAFFIC|ENTRYPOINT|SDK_READS_SESSION_STATE)"
    r"|CLAUDE_AGENT_SDK_VERSION"
)
THINKING: dict[object, Any] = {None: None, "adaptive": {"type": "adaptive"}, "off": {"type": "disabled"}}


@cache
def executable() -> str:
    bundled = Path(claude_agent_sdk.__file__).with_name("_bundled") / "claude"
    if not (found := str(bundled) if bundled.is_file() else shutil.which("claude")):
        raise Fault("set_up", "claude-agent-sdk has no Claude Code for this platform. Install it on your PATH.")
    return found


def _options(
    settings: Agent, access: Access, folder: Path, surroundings: Surroundings, *, in_own_config: bool = False
) -> ClaudeAgentOptions:
    stall_ms = str(round(surroundings.experiment.pacing.stall_after * 1000))
    env = access.env | {
        **environment.for_claude_code(folder, surroundings),
        MARK: str(folder),
        "TMPDIR": temporary_folder(folder),
        "CLAUDE_CODE_DISABLE_OFFICIAL_MARKETPLACE_AUTOINSTALL": "1",
        "API_TIMEOUT_MS": stall_ms,
        "CLAUDE_BYTE_STREAM_IDLE_TIMEOUT_MS": stall_ms,
        "CLAUDE_CODE_DISABLE_NONSTREAMING_FALLBACK": "1",  # it would hide a stall inside the turn's time
    }
    if not in_own_config:
        # The second keeps out the connectors of the user's claude.ai account.
        env |= {"CLAUDE_CONFIG_DIR": str(folder / "config"), "ENABLE_CLAUDEAI_MCP_SERVERS": "false"}
    elif own := os.environ.get("CLAUDE_CONFIG_DIR"):
        env["CLAUDE_CONFIG_DIR"] = own
    if settings.max_tokens:
        env["CLAUDE_CODE_MAX_OUTPUT_TOKENS"] = str(settings.max_tokens)
    unset = [
        name for name in os.environ if CONFIGURING.fullmatch(name) and not KEPT.fullmatch(name) and name not in env
    ]
    return ClaudeAgentOptions(
        model=settings.model,
        cli_path=Path(__file__).with_name("launch.sh"),
        env=env | {"BENCH_UNSET": " ".join(unset), "BENCH_CLAUDE": executable(), "BENCH_PYTHON": sys.executable},
        effort=settings.effort,
        thinking=THINKING.get(settings.thinking, {"type": "enabled", "budget_tokens": settings.thinking}),
        include_partial_messages=True,  # they tell a working model from a silent service
        max_buffer_size=64 * MB,
    )


def for_question(question: Question, access: Access, folder: Path, surroundings: Surroundings) -> ClaudeAgentOptions:
    (folder / "workspace").mkdir()
    return replace(
        _options(question.settings, access, folder, surroundings),
        cwd=folder / "workspace",
        system_prompt=question.system,
        output_format={"type": "json_schema", "schema": question.schema},
        tools=[],
        setting_sources=[],
        strict_mcp_config=True,
        verbatim_prompts=True,  # or an @/path in the judged text would attach that local file
        max_turns=3,
    )


def for_task(task: Task, access: Access, folder: Path, surroundings: Surroundings) -> tuple[ClaudeAgentOptions, Bounds]:
    """Deliver the variant and say how to start it. Whatever may hold a secret goes in a file, not in an argument."""
    variant, agent = task.variant, task.variant.agent
    contents, secrets = surroundings.experiment.contents, surroundings.secrets
    in_own_config = surroundings.experiment.isolation == "swap"
    options = _options(agent, access, folder, surroundings, in_own_config=in_own_config)
    (folder / "private").mkdir()

    def private_file(name: str, text: str) -> str:
        (folder / "private" / name).write_text(text, encoding="utf-8", errors="replace")
        return str(folder / "private" / name)

    own_settings = secrets.reveal(
        json.loads(json.dumps(variant.settings).replace(CONFIG_FOLDER, str(folder / "config")))
    )
    own_settings = without_wider_rights(own_settings) if agent.sandbox else own_settings
    top_settings: dict[str, Any] = own_settings if in_own_config else {}
    if in_own_config:
        options.extra_args["no-session-persistence"] = None
    else:
        write_tree(variant.config, folder / "config", contents, secrets)
        if own_settings:
            (folder / "config/settings.json").write_text(json.dumps(own_settings))
    for name, tree in variant.plugins.items():
        write_tree(tree, folder / "plugins" / name, contents, secrets)
        options.plugins.append({"type": "local", "path": str(folder / "plugins" / name)})
    if variant.mcp_servers:
        options.mcp_servers = private_file("mcp.json", json.dumps({"mcpServers": secrets.reveal(variant.mcp_servers)}))

    options.system_prompt = {"type": "preset", "preset": "claude_code"}
    if variant.system_prompt is not None:
        options.system_prompt = {"type": "file", "path": private_file("system.md", variant.system_prompt)}
    if variant.append_system_prompt:
        options.extra_args["append-system-prompt-file"] = private_file("append.md", variant.append_system_prompt)

    bounds = Bounds(task, folder, surroundings)
    if sandbox := bounds.sandbox():
        top_settings = patched(top_settings, {"sandbox": sandbox})
        # No lower layer can loosen this one. It changes what the model is told, so every variant gets it.
        options.extra_args["managed-settings"] = json.dumps({"sandbox": sandbox})
    # A loaded settings file outranks the environment, and could change the endpoint or the account that pays.
    pinned = dict.fromkeys(CREDENTIAL_VARIABLES, "") | access.env
    top_settings = patched(top_settings, {"autoMemoryEnabled": False, "apiKeyHelper": "", "env": pinned})
    # Nobody is there to say yes to a skill that names tools, or to a loop or a here-document, which Claude Code asks
    # about even in its sandbox. Deny rules still come first.
    unasked = ["Skill", *["Bash"] * (bounds.is_sandboxed and agent.permission_mode != "plan")]
    options = replace(
        options,
        cwd=folder / "workspace",
        setting_sources=["user", "project"],
        settings=private_file("settings.json", json.dumps(top_settings)),
        tools=agent.tools,
        allowed_tools=[*agent.allowed_tools, *unasked],
        disallowed_tools=agent.disallowed_tools,
        permission_mode=agent.permission_mode,
        max_turns=task.prompt.limits.max_turns,
        forward_subagent_text=True,
        wait_for_background_agents=True,
    )
    return options, bounds
