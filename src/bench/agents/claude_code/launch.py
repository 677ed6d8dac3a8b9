"""The options that start one Claude Code process, in a folder of its own."""

import json
import os
import re
import shlex
import sys
from dataclasses import replace
from pathlib import Path
from typing import Any

from claude_agent_sdk import ClaudeAgentOptions

from bench.agents import environment
from bench.agents.claude_code import files
from bench.agents.claude_code.account import NO_ACCOUNT_SYNC, write_profile
from bench.agents.claude_code.confinement.hooks import NO_NEW_SETTINGS, confining_script
from bench.agents.claude_code.confinement.permissions import SHELL_PREFIX, Permissions, without_wider_rights
from bench.agents.claude_code.files import executable
from bench.agents.claude_code.hook_settings import use_a_shell
from bench.agents.credentials import PROVIDERS, Credentials
from bench.agents.host.private_home import link, mirror_home
from bench.agents.host.processes import MARK
from bench.agents.host.sandbox import is_confining
from bench.agents.host.temporary import private_tmp, temporary_folder
from bench.agents.host.write_files import filled_in
from bench.agents.protocol import AgentContext, RunRequest, StructuredRequest
from bench.content.files import MB, user_config_folder
from bench.experiment.loading.variants.builder import CREDENTIAL_VARIABLES, patched
from bench.experiment.model import AgentConfig
from bench.instructions.config_paths import HOME_MENTION

# Such variables are configuration too, and would silently apply to every variant.
CONFIGURING = re.compile(r"(ANTHROPIC_|CLAUDE|MAX_THINKING_TOKENS|MAX_MCP_|DISABLE_PROMPT_CACHING|OLDPWD|GIT_DIR)\w*")
KEPT = re.compile(
    r"CLAUDE_CODE_(CLIENT_\w+|CERT_STORE|ENTRYPOINT|SDK_READS_SESSION_STATE)"
    r"|CLAUDE_AGENT_SDK_VERSION"
)
# What a run's isolation rests on, so that no loaded settings file may change it.
PINNED = (MARK, "CLAUDE_ENV_FILE", "CLAUDE_CODE_SHELL_PREFIX", "CLAUDE_CODE_DISABLE_NONESSENTIAL_TRAFFIC")
# Claude Code finds the Bedrock and Vertex names of these models only by their dated ids.
DATED_IDS = {
    "claude-haiku-4-5": "claude-haiku-4-5-20251001",
    "claude-sonnet-4-5": "claude-sonnet-4-5-20250929",
    "claude-opus-4-1": "claude-opus-4-1-20250805",
    "claude-opus-4-5": "claude-opus-4-5-20251101",
}
THINKING: dict[object, Any] = {None: None, "adaptive": {"type": "adaptive"}, "off": {"type": "disabled"}}


def _options(
    settings: AgentConfig, access: Credentials, folder: Path, context: AgentContext, *, in_own_config: bool = False
) -> ClaudeAgentOptions:
    stall_ms = str(round(context.experiment.pacing.stall_after * 1000))
    env = access.env | {
        **environment.for_claude_code(folder, context),
        MARK: str(folder),
        "TMPDIR": str(temporary_folder(folder)),
        "CLAUDE_CODE_DISABLE_OFFICIAL_MARKETPLACE_AUTOINSTALL": "1",
        "API_TIMEOUT_MS": stall_ms,
        "CLAUDE_BYTE_STREAM_IDLE_TIMEOUT_MS": stall_ms,
        "CLAUDE_CODE_DISABLE_NONSTREAMING_FALLBACK": "1",  # it would hide a stall inside the turn's time
    }
    if not in_own_config:
        # The second keeps out the connectors of the user's claude.ai account.
        env |= {"CLAUDE_CONFIG_DIR": str(files.config_folder(folder)), "ENABLE_CLAUDEAI_MCP_SERVERS": "false"}
        if (login_folder := access.env.get("CLAUDE_SECURESTORAGE_CONFIG_DIR")) is not None:
            write_profile(files.config_folder(folder), Path(login_folder or Path.home(), ".claude.json"))
    elif own := os.environ.get("CLAUDE_CONFIG_DIR"):
        env["CLAUDE_CONFIG_DIR"] = own
    if settings.max_tokens:
        env["CLAUDE_CODE_MAX_OUTPUT_TOKENS"] = str(settings.max_tokens)
    unset = [
        name for name in os.environ if CONFIGURING.fullmatch(name) and not KEPT.fullmatch(name) and name not in env
    ]
    return ClaudeAgentOptions(
        model=_model(settings.model, access),
        cli_path=Path(__file__).with_name("launch.sh"),
        env=env | {"BENCH_UNSET": " ".join(unset), "BENCH_CLAUDE": executable(), "BENCH_PYTHON": sys.executable},
        effort=settings.effort,
        thinking=THINKING.get(settings.thinking, {"type": "enabled", "budget_tokens": settings.thinking}),
        include_partial_messages=True,  # they tell a working model from a silent service
        max_buffer_size=64 * MB,
    )


def _model(name: str, access: Credentials) -> str:
    is_cloud = any(access.env.get(provider, "0") not in ("0", "false") for provider in PROVIDERS[:2])
    return DATED_IDS.get(name, name) if is_cloud else name


def for_question(
    question: StructuredRequest, access: Credentials, folder: Path, context: AgentContext
) -> ClaudeAgentOptions:
    (folder / "workspace").mkdir()
    options = _options(question.settings, access, folder, context)
    return replace(
        options,
        cwd=folder / "workspace",
        env=options.env | {"DISABLE_PROMPT_CACHING": "1"},  # each transcript is read once, and a write costs double
        thinking=options.thinking or THINKING["off"],  # left to itself, it would think for nearly all of max_tokens
        settings=json.dumps(NO_ACCOUNT_SYNC),
        system_prompt=question.system,
        output_format={"type": "json_schema", "schema": question.schema},
        tools=[],
        setting_sources=[],
        strict_mcp_config=True,
        verbatim_prompts=True,  # or an @/path in the judged text would attach that local file
        max_turns=3,
    )


def for_task(
    task: RunRequest, access: Credentials, folder: Path, context: AgentContext
) -> tuple[ClaudeAgentOptions, Permissions]:
    """Deliver the variant and say how to start it. Whatever may hold a secret goes in a file, not in an argument."""
    variant, agent = task.variant, task.variant.agent
    contents, secrets = context.experiment.contents, context.secrets
    in_own_config = context.experiment.isolation == "swap"
    options = _options(agent, access, folder, context, in_own_config=in_own_config)
    config = user_config_folder() if in_own_config else files.config_folder(folder)
    (folder / "private").mkdir()

    own_settings = filled_in(variant.settings, config, secrets)
    own_settings = without_wider_rights(own_settings) if agent.sandbox else own_settings
    use_a_shell(own_settings)
    if in_own_config:
        top_settings = own_settings
        options.extra_args["no-session-persistence"] = None
    else:
        top_settings = NO_ACCOUNT_SYNC | _against_live_mentions(task, context)
        mirror_home(home := folder / "private/home", config)
        options.env["BENCH_UNCONFINED_HOME"] = str(home)
        files.write_config(variant, own_settings, folder, contents, secrets)
    plugins = files.write_plugins(variant, folder, contents, secrets)
    options.plugins = [{"type": "local", "path": str(path)} for path in plugins]
    if variant.mcp_servers:
        servers = {"mcpServers": filled_in(variant.mcp_servers, config, secrets)}
        options.mcp_servers = _private_file(folder, "mcp.json", json.dumps(servers))

    options.system_prompt = {"type": "preset", "preset": "claude_code"}
    if variant.system_prompt is not None:
        options.system_prompt = {"type": "file", "path": _private_file(folder, "system.md", variant.system_prompt)}
    if variant.append_system_prompt:
        appended = _private_file(folder, "append.md", variant.append_system_prompt)
        options.extra_args["append-system-prompt-file"] = appended

    bounds = Permissions(task, folder, context)
    options.env |= _shell(bounds)
    if sandbox := bounds.sandbox():
        top_settings = patched(top_settings, {"sandbox": sandbox})
        # No lower layer can loosen this one. It changes what the model is told, so every variant gets it.
        options.extra_args["managed-settings"] = json.dumps({"sandbox": sandbox})
    if is_confining(agent.sandbox):
        top_settings = patched(top_settings, NO_NEW_SETTINGS)
    # A loaded settings file outranks the environment, and could change the endpoint or the account that pays.
    pinned = dict.fromkeys(CREDENTIAL_VARIABLES, "") | access.env
    pinned |= {name: options.env[name] for name in PINNED if name in options.env}
    top_settings = patched(top_settings, {"autoMemoryEnabled": False, "apiKeyHelper": "", "env": pinned})
    # Nobody is there to say yes to a skill that names tools, or to a loop or a here-document, which Claude Code asks
    # about even in its sandbox. Deny rules still come first.
    unasked = ["Skill"]
    if bounds.is_sandboxed and agent.permission_mode != "plan":
        unasked.append("Bash")
    options = replace(
        options,
        cwd=folder / "workspace",
        setting_sources=list(files.SETTING_SOURCES),
        settings=_private_file(folder, "settings.json", json.dumps(top_settings)),
        tools=agent.tools,
        allowed_tools=[*agent.allowed_tools, *unasked],
        disallowed_tools=agent.disallowed_tools,
        permission_mode=agent.permission_mode,
        max_turns=task.prompt.limits.max_turns,
        forward_subagent_text=True,
        include_hook_events=True,
        wait_for_background_agents=True,
    )
    return options, bounds


def _private_file(folder: Path, name: str, text: str) -> str:
    (folder / "private" / name).write_text(text, encoding="utf-8", errors="replace")
    return str(folder / "private" / name)


def _shell(bounds: Permissions) -> dict[str, str]:
    """Give the shell its home and its variables. Claude Code's own HOME stays, since the login is found through it."""
    link(bounds.home, ".claude", bounds.config)
    lines = [f"export {name}={shlex.quote(value)}" for name, value in bounds.shell.added.items()]
    if not bounds.is_sandboxed:  # the sandbox does this itself
        lines = [*(f"unset {name}" for name in sorted(bounds.withheld_from_any_shell)), *lines]
    env_file = _private_file(bounds.folder, "env.sh", "".join(f"{line}\n" for line in lines))
    if is_confining(bounds.agent.sandbox):
        _private_file(bounds.folder, "confine.sh", confining_script(bounds, env_file))
    return {
        "XDG_CACHE_HOME": str(bounds.folder / "private/cache"),  # or the servers' logs would go in the real home
        "BENCH_USERS_CACHE": os.environ.get("XDG_CACHE_HOME") or str(Path.home() / ".cache"),
        "CLAUDE_ENV_FILE": env_file,
        "CLAUDE_CODE_SHELL_PREFIX": str(SHELL_PREFIX),
        "BENCH_TMP": str(private_tmp(bounds.folder)) if bounds.has_private_tmp else "",
    }


def _against_live_mentions(task: RunRequest, context: AgentContext) -> dict[str, Any]:
    """Deny the user's live files to a project whose commands attach one, since bench doesn't rewrite a project."""
    experiment = context.experiment
    tree = experiment.start_files(task.prompt)
    own = (file for path, file in tree.items() if path.startswith((".claude/commands/", ".claude/skills/")))
    if not any(HOME_MENTION.encode() in experiment.contents.read(file.digest) for file in own):
        return {}
    return {"permissions": {"deny": ["Read(~/.claude/**)"]}}
