"""Builds the options that start one Claude Code process, in a folder of its own."""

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
from bench.experiment.builtins import DEFAULT_JUDGE_MODEL
from bench.experiment.loading.variants.builder import CREDENTIAL_VARIABLES, patched
from bench.experiment.model import AgentConfig, Variant
from bench.instructions.config_paths import HOME_MENTION

# Such variables are configuration too, and would silently apply to every variant.
CONFIGURING = re.compile(r"(ANTHROPIC_|CLAUDE|MAX_THINKING_TOKENS|MAX_MCP_|DISABLE_PROMPT_CACHING|OLDPWD|GIT_DIR)\w*")
KEPT = re.compile(
    r"CLAUDE_CODE_(CLIENT_\w+|CERT_STORE|ENTRYPOINT|SDK_READS_SESSION_STATE)"
    r"|CLAUDE_AGENT_SDK_VERSION"
)
# A run's isolation depends on these, so no loaded settings file may change them.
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
    settings: AgentConfig, credentials: Credentials, folder: Path, context: AgentContext, *, in_own_config: bool = False
) -> ClaudeAgentOptions:
    """Build the options that runs and judge calls share."""
    stall_ms = str(round(context.experiment.pacing.stall_after * 1000))
    env = credentials.env | {
        **environment.for_claude_code(folder, context),
        MARK: str(folder),
        "TMPDIR": str(temporary_folder(folder)),
        "CLAUDE_CODE_DISABLE_OFFICIAL_MARKETPLACE_AUTOINSTALL": "1",
        "API_TIMEOUT_MS": stall_ms,
        "CLAUDE_BYTE_STREAM_IDLE_TIMEOUT_MS": stall_ms,
        "CLAUDE_CODE_DISABLE_NONSTREAMING_FALLBACK": "1",  # it would hide a stall inside the turn's time
    }
    if not in_own_config:
        env["CLAUDE_CONFIG_DIR"] = str(files.config_folder(folder))
        env["ENABLE_CLAUDEAI_MCP_SERVERS"] = "false"  # the connectors of the user's claude.ai account
        login_folder = credentials.env.get("CLAUDE_SECURESTORAGE_CONFIG_DIR")
        if login_folder is not None:
            write_profile(files.config_folder(folder), Path(login_folder or Path.home(), ".claude.json"))
    elif os.environ.get("CLAUDE_CONFIG_DIR"):
        env["CLAUDE_CONFIG_DIR"] = os.environ["CLAUDE_CONFIG_DIR"]
    if settings.max_tokens:
        env["CLAUDE_CODE_MAX_OUTPUT_TOKENS"] = str(settings.max_tokens)
    unset = [
        name for name in os.environ if CONFIGURING.fullmatch(name) and not KEPT.fullmatch(name) and name not in env
    ]
    return ClaudeAgentOptions(
        model=_model(settings.model, credentials),
        cli_path=Path(__file__).with_name("launch.sh"),
        env=env | {"BENCH_UNSET": " ".join(unset), "BENCH_CLAUDE": executable(), "BENCH_PYTHON": sys.executable},
        effort=settings.effort,
        thinking=THINKING.get(settings.thinking, {"type": "enabled", "budget_tokens": settings.thinking}),
        include_partial_messages=True,  # they tell a working model from a silent service
        max_buffer_size=64 * MB,
    )


def _model(name: str, credentials: Credentials) -> str:
    is_cloud = any(credentials.env.get(provider, "0") not in ("0", "false") for provider in PROVIDERS[:2])
    return DATED_IDS.get(name, name) if is_cloud else name


def for_question(
    question: StructuredRequest, credentials: Credentials, folder: Path, context: AgentContext
) -> ClaudeAgentOptions:
    """Build the options for a judge call, which has no tools and loads no configuration."""
    (folder / "workspace").mkdir()
    options = _options(question.settings, credentials, folder, context)
    always_thinks = question.settings.model == DEFAULT_JUDGE_MODEL  # Claude Code sends `adaptive` in place of `off`
    is_tuned = question.settings.effort or question.settings.thinking
    return replace(
        options,
        cwd=folder / "workspace",
        env=options.env | {"DISABLE_PROMPT_CACHING": "1"},  # each transcript is read once, and a write costs double
        thinking=options.thinking or THINKING["off"],  # left to itself, it would think for nearly all of max_tokens
        effort="low" if always_thinks and not is_tuned else options.effort,
        settings=json.dumps(NO_ACCOUNT_SYNC),
        system_prompt=question.system,
        output_format={"type": "json_schema", "schema": question.schema},
        tools=[],
        setting_sources=[],
        strict_mcp_config=True,
        verbatim_prompts=True,  # or an @/path in the judged text would attach that local file
        max_turns=3,
    )


def for_run(
    request: RunRequest, credentials: Credentials, folder: Path, context: AgentContext
) -> tuple[ClaudeAgentOptions, Permissions]:
    """Write the variant's files and build the options. Whatever may hold a secret goes in a file, not an argument."""
    variant = request.variant
    agent = variant.agent
    contents = context.experiment.contents
    secrets = context.secrets
    in_own_config = context.experiment.isolation == "swap"
    options = _options(agent, credentials, folder, context, in_own_config=in_own_config)
    config = user_config_folder() if in_own_config else files.config_folder(folder)
    (folder / "private").mkdir()

    variant_settings = filled_in(variant.settings, config, secrets)
    if agent.sandbox:
        variant_settings = without_wider_rights(variant_settings)
    use_a_shell(variant_settings)
    # `top_settings` are passed on the command line, and so outrank every file that Claude Code loads.
    if in_own_config:
        top_settings = variant_settings
        options.extra_args["no-session-persistence"] = None
    else:
        top_settings = NO_ACCOUNT_SYNC | _deny_live_config(request, context)
        unconfined_home = folder / "private/home"
        mirror_home(unconfined_home, config)
        options.env["BENCH_UNCONFINED_HOME"] = str(unconfined_home)
        files.write_config(variant, variant_settings, folder, contents, secrets)
    plugins = files.write_plugins(variant, folder, contents, secrets)
    options.plugins = [{"type": "local", "path": str(path)} for path in plugins]
    if variant.mcp_servers:
        servers = {"mcpServers": filled_in(variant.mcp_servers, config, secrets)}
        options.mcp_servers = _private_file(folder, "mcp.json", json.dumps(servers))
    _set_system_prompt(options, variant, folder)

    permissions = Permissions(request, folder, context)
    options.env |= _prepare_shell(permissions)
    sandbox = permissions.sandbox()
    if sandbox:
        top_settings = patched(top_settings, {"sandbox": sandbox})
        # No lower layer can loosen this one. It changes what the model is told, so every variant gets it.
        options.extra_args["managed-settings"] = json.dumps({"sandbox": sandbox})
    if is_confining(agent.sandbox):
        top_settings = patched(top_settings, NO_NEW_SETTINGS)
    top_settings = patched(top_settings, _pinned_settings(credentials, options.env))

    # Claude Code asks before a skill that names tools, and before a loop or a here-document even in its sandbox.
    # Nobody is there to answer. Deny rules still come first.
    allowed_tools = [*agent.allowed_tools, "Skill"]
    if permissions.is_sandboxed and agent.permission_mode != "plan":
        allowed_tools.append("Bash")
    options = replace(
        options,
        cwd=folder / "workspace",
        setting_sources=list(files.SETTING_SOURCES),
        settings=_private_file(folder, "settings.json", json.dumps(top_settings)),
        tools=agent.tools,
        allowed_tools=allowed_tools,
        disallowed_tools=agent.disallowed_tools,
        permission_mode=agent.permission_mode,
        max_turns=request.prompt.limits.max_turns,
        forward_subagent_text=True,
        include_hook_events=True,
        wait_for_background_agents=True,
    )
    return options, permissions


def _set_system_prompt(options: ClaudeAgentOptions, variant: Variant, folder: Path) -> None:
    if variant.system_prompt is None:
        options.system_prompt = {"type": "preset", "preset": "claude_code"}
    else:
        options.system_prompt = {"type": "file", "path": _private_file(folder, "system.md", variant.system_prompt)}
    if variant.append_system_prompt:
        appended = _private_file(folder, "append.md", variant.append_system_prompt)
        options.extra_args["append-system-prompt-file"] = appended


def _pinned_settings(credentials: Credentials, env: dict[str, str]) -> dict[str, Any]:
    """Return the settings that no loaded file may change.

    A settings file outranks the environment, so it could change the endpoint or the account that pays.
    """
    pinned = dict.fromkeys(CREDENTIAL_VARIABLES, "") | credentials.env
    pinned |= {name: env[name] for name in PINNED if name in env}
    return {"autoMemoryEnabled": False, "apiKeyHelper": "", "env": pinned}


def _private_file(folder: Path, name: str, text: str) -> str:
    (folder / "private" / name).write_text(text, encoding="utf-8", errors="replace")
    return str(folder / "private" / name)


def _prepare_shell(permissions: Permissions) -> dict[str, str]:
    """Give the shell its home and its variables. Claude Code's own HOME stays, since the login is found through it."""
    link(permissions.home, ".claude", permissions.config)
    lines = []
    if not permissions.is_sandboxed:  # the sandbox does this itself
        lines += [f"unset {name}" for name in sorted(permissions.withheld_from_any_shell)]
    lines += [f"export {name}={shlex.quote(value)}" for name, value in permissions.shell.added.items()]
    env_file = _private_file(permissions.folder, "env.sh", "".join(f"{line}\n" for line in lines))
    if is_confining(permissions.agent.sandbox):
        _private_file(permissions.folder, "confine.sh", confining_script(permissions, env_file))
    return {
        "XDG_CACHE_HOME": str(permissions.folder / "private/cache"),  # or the servers' logs would go in the real home
        "BENCH_USERS_CACHE": os.environ.get("XDG_CACHE_HOME") or str(Path.home() / ".cache"),
        "CLAUDE_ENV_FILE": env_file,
        "CLAUDE_CODE_SHELL_PREFIX": str(SHELL_PREFIX),
        "BENCH_TMP": str(private_tmp(permissions.folder)) if permissions.has_private_tmp else "",
    }


def _deny_live_config(request: RunRequest, context: AgentContext) -> dict[str, Any]:
    """Deny the user's live files to a project whose commands attach one, since bench doesn't rewrite a project."""
    experiment = context.experiment
    tree = experiment.start_files(request.prompt)
    for path, file in tree.items():
        is_command = path.startswith((".claude/commands/", ".claude/skills/"))
        if is_command and HOME_MENTION.encode() in experiment.contents.read(file.digest):
            return {"permissions": {"deny": ["Read(~/.claude/**)"]}}
    return {}
