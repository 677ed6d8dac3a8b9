"""Builds the command line and environment of one ACP agent, in a home folder of its own."""

import re
import shutil
from dataclasses import dataclass
from pathlib import Path
from typing import Any

from acp.schema import EnvVariable, HttpHeader, HttpMcpServer, McpServerStdio, SseMcpServer

from bench.agents import environment
from bench.agents.acp.codex import Codex
from bench.agents.acp.dialect import Dialect
from bench.agents.acp.gemini import Gemini
from bench.agents.host import private_home
from bench.agents.host.readable_folders import files_named_in
from bench.agents.host.sandbox import Confinement, is_confining
from bench.agents.host.shell_environment import PROXY, ShellEnvironment, program_folders, shell_environment
from bench.agents.host.temporary import SYSTEM_TMP, temporary_folder
from bench.agents.host.write_files import filled_in, write_tree
from bench.agents.protocol import AgentContext, AgentError, RunRequest
from bench.content.files import locate
from bench.experiment.model import AgentConfig, Variant
from bench.experiment.secrets.placeholders import Secrets, expanded
from bench.instructions.config_paths import redirected

# These would lead an agent back to the user's own configuration, or apply to every variant unseen.
CONFIGURING = re.compile(r"(ANTHROPIC_|CLAUDE|CODEX_|GEMINI_|XDG_\w+_HOME|MAX_THINKING_TOKENS|OLDPWD|PWD|GIT_DIR)\w*")
KEPT = re.compile(r"CLAUDE_CODE_(EXECUTABLE|DISABLE_NONESSENTIAL_TRAFFIC|CLIENT_\w+|CERT_STORE)")
# Without these, a key that is meant for a gateway or a cloud project would go to its maker's own API.
ENDPOINTS = re.compile(
    r"OPENAI_BASE_URL|GOOGLE_((GEMINI|VERTEX)_BASE_URL|GENAI_USE_VERTEXAI|CLOUD_(PROJECT|LOCATION))"
    r"|CLOUD_ML_REGION"
)
DIALECTS = (Gemini, Codex)
TOKEN = re.compile(r"[\w.~+/-]{24,}")


@dataclass(frozen=True)
class Launch:
    command: list[str]
    env: dict[str, str]
    servers: list[Any]
    is_confined: bool
    dialect: Dialect
    withheld: set[str]  # the user's variables that the agent doesn't get


def _dialect_of(variant: Variant) -> Dialect:
    for dialect in DIALECTS:
        if variant.agent.runs(dialect.program):
            return dialect(variant)
    return Dialect(variant)


def prepare(request: RunRequest, folder: Path, context: AgentContext) -> Launch:
    """Write the variant's files into the run's folder, and work out how to start the agent."""
    variant = request.variant
    agent = variant.agent
    experiment = context.experiment
    secrets = context.secrets
    _write_variant(variant, folder, context)
    logins = _link_logins(agent, folder / "home", secrets)

    shell = shell_environment(experiment, variant, request.prompt, folder, secrets)
    env = _environment(agent, shell, folder, context)
    dialect = _dialect_of(variant)
    env |= dialect.prepare(folder / "home", env)

    server_configs = expanded(filled_in(variant.mcp_servers, folder / "config", secrets))
    servers = [_server(name, config) for name, config in server_configs.items()]
    program, *arguments = secrets.reveal(agent.command)
    command = [_program(program), *arguments]
    is_confined = is_confining(agent.sandbox)
    if is_confined:
        words = [*command, env.get("CLAUDE_CODE_EXECUTABLE", "")]
        for server in servers:
            if isinstance(server, McpServerStdio):
                words += [server.command, *server.args]
        confinement = Confinement.of_a_run(folder, agent.sandbox, context.unreadable, program_folders(experiment))
        confinement.set("read", *files_named_in(words, [SYSTEM_TMP, *context.unreadable]))
        confinement.set("write", folder, *logins)
        confinement.network = "whole"  # for its model's API, wherever that is
        command = [*confinement.command(), *command]
    return Launch(command, env, servers, is_confined, dialect, shell.withheld - env.keys())


def _link_logins(agent: AgentConfig, home: Path, secrets: Secrets) -> list[Path]:
    """Link the login files into the run's home, and return them. A copy would go stale when the agent refreshes it."""
    logins = [locate(name, Path.home()) for name in agent.login_files]
    for login in logins:
        if not login.is_file() or not login.is_relative_to(Path.home()):
            raise AgentError(
                "set_up", f"the login file {login} isn't a file in your home folder. Log in to the agent first"
            )
        secrets.add(TOKEN.findall(login.read_text(errors="replace")))
        private_home.link(home, str(login.relative_to(Path.home())), login)
    return logins


def _environment(agent: AgentConfig, shell: ShellEnvironment, folder: Path, context: AgentContext) -> dict[str, str]:
    """Return the variables of the run's shell, with those that the agent needs to reach its model."""
    unwanted = {name for name in shell.withheld | shell.dropped if not _is_needed_for_its_api(name)}
    env = environment.of_a_command(agent, folder, context, lambda name: name in unwanted or _is_configuring(name))
    env |= {name: value for name, value in shell.added.items() if name not in agent.env}
    env["HOME"] = str(folder / "home")
    env["TMPDIR"] = str(temporary_folder(folder))
    if agent.is_claude:
        if env.get("IS_SANDBOX") != "1":  # the adapter takes any value, and Claude Code as root then refuses to start
            env.pop("IS_SANDBOX", None)
        env |= environment.for_claude_code(folder, context)
        env["CLAUDE_CONFIG_DIR"] = str(folder / "config")
        if agent.names_model:  # the adapter's own option takes only aliases
            env["ANTHROPIC_MODEL"] = agent.model
    return env


def _write_variant(variant: Variant, folder: Path, context: AgentContext) -> None:
    """Write the variant's files: those for `~` into the home, and Claude Code's into a config folder."""
    contents = context.experiment.contents
    secrets = context.secrets
    config = folder / "config"
    in_home = {path: file for path, file in variant.config.items() if path.startswith("home/")}
    others = {path: file for path, file in variant.config.items() if path not in in_home}
    write_tree(in_home, folder, contents, secrets)
    write_tree(others, config, contents, secrets, lambda data: redirected(data, variant.redirects, config))
    if variant.agent.is_claude:
        private_home.link(folder / "home", ".claude", config)


def _is_needed_for_its_api(name: str) -> bool:
    return any(pattern.fullmatch(name) for pattern in (PROXY, ENDPOINTS, KEPT))


def _is_configuring(name: str) -> bool:
    return bool(CONFIGURING.fullmatch(name)) and not KEPT.fullmatch(name)


def _program(name: str) -> str:
    path = shutil.which(name)
    if not path:
        raise AgentError("set_up", f"there is no program {name!r}. Install it, or correct `command`")
    return path


def _server(name: str, config: dict[str, Any]) -> Any:
    if "command" in config:
        env = [EnvVariable(name=key, value=value) for key, value in config.get("env", {}).items()]
        return McpServerStdio(name=name, command=_program(config["command"]), args=config.get("args", []), env=env)
    headers = [HttpHeader(name=key, value=value) for key, value in config.get("headers", {}).items()]
    if config["type"] == "sse":
        return SseMcpServer(type="sse", name=name, url=config["url"], headers=headers)
    return HttpMcpServer(type="http", name=name, url=config["url"], headers=headers)
