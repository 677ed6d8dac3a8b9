"""Opens a session with an ACP agent, and sets it up as the variant says."""

from pathlib import Path
from typing import Any

from acp import PROTOCOL_VERSION, RequestError
from acp.client import ClientSideConnection
from acp.schema import InitializeResponse, NewSessionResponse

from bench.agents.acp.dialect import Dialect
from bench.agents.acp.launch import DIALECTS, Launch
from bench.agents.protocol import AgentError, RunRequest
from bench.store.records import Transcript


async def open_session(
    connection: ClientSideConnection, request: RunRequest, launch: Launch, transcript: Transcript
) -> str:
    """Log the agent in, and start a session with the variant's mode, model and effort. Return the session's id."""
    agent = request.variant.agent
    dialect = launch.dialect
    hello = await connection.initialize(protocol_version=PROTOCOL_VERSION, client_capabilities=dialect.capabilities)
    if hello.protocol_version != PROTOCOL_VERSION:
        raise AgentError(
            "set_up", f"the agent speaks version {hello.protocol_version} of ACP, but bench speaks {PROTOCOL_VERSION}"
        )
    info = hello.agent_info
    transcript.agent_version = f"{info.name} {info.version}" if info else Path(agent.command[-1]).name
    if info:
        _check_identity(info.name, dialect)
    _check_transports(hello, launch.servers)

    modes = dialect.modes(is_confined=launch.is_confined)
    auth_method = dialect.auth_method(launch.env)
    if auth_method:
        await connection.authenticate(method_id=auth_method)
    session = await connection.new_session(cwd=f"{request.folder}/workspace", mcp_servers=launch.servers)
    await _set_mode(connection, session, modes, dialect)

    options: dict[object, Any] = {option.category: option for option in session.config_options or ()}
    if agent.names_model and not dialect.takes_model_at_start:
        await _set_option(connection, session, options.get("model"), "model", agent.model)
    if agent.effort:
        await _set_option(connection, session, options.get("thought_level"), "effort", agent.effort)
    transcript.model = agent.model
    if not agent.names_model and "model" in options:
        transcript.model = options["model"].current_value
    return session.session_id


def _check_identity(reported_name: str, dialect: Dialect) -> None:
    """Stop an agent that needs a dialect and didn't get it. It would ignore variants, or have its errors scored."""
    for known in DIALECTS:
        if reported_name == known.reported_name and not isinstance(dialect, known):
            raise AgentError(
                "set_up",
                f"`command` starts {reported_name} under another name, so bench couldn't prepare for it. "
                f"Start it through a program or link named `{known.program}`",
            )


def _check_transports(hello: InitializeResponse, servers: list[Any]) -> None:
    """Stop an agent that can't connect to one of the variant's remote MCP servers."""
    transports = hello.agent_capabilities.mcp_capabilities if hello.agent_capabilities else None
    for server in servers:
        if hasattr(server, "url") and not getattr(transports, server.type, False):
            raise AgentError(
                "wrong_load", f"the agent can't reach an MCP server over {server.type}. Remove {server.name!r}"
            )


async def _set_mode(
    connection: ClientSideConnection, session: NewSessionResponse, wanted: list[str], dialect: Dialect
) -> None:
    """Set the first wanted mode that the agent offers. Its own default may be a mode in which it never asks."""
    offered = [mode.id for mode in session.modes.available_modes] if session.modes else []
    usable = [mode for mode in wanted if mode in offered]
    if usable:
        await connection.set_session_mode(session_id=session.session_id, mode_id=usable[0])
    elif wanted != ["default"]:
        raise AgentError(
            "set_up",
            f"the agent has no mode like {wanted[0]}, which `permission_mode: {dialect.agent.permission_mode}` needs. "
            "Change `permission_mode`, or update the agent",
        )


async def _set_option(
    connection: ClientSideConnection, session: NewSessionResponse, option: Any, key: str, value: str
) -> None:
    if option is None:
        raise AgentError(
            "set_up", f"the agent can't be told its {key} through ACP. Put that in `command`, not in `{key}`"
        )
    try:
        await connection.set_config_option(config_id=option.id, session_id=session.session_id, value=value)
    except RequestError as error:
        offered = ", ".join(choice.value for choice in getattr(option, "options", ()) if hasattr(choice, "value"))
        raise AgentError("set_up", f"the agent refused `{key}: {value}` ({error}). It offers: {offered}") from error
