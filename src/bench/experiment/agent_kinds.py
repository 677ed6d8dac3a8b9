"""One row for each kind of agent: where it is implemented, and what it can do."""

from dataclasses import dataclass

FOR_ACP = ("command", "env", "login_files")
FOR_HARBOR = ("harbor_agent", "environment", "workdir", "arguments", "job")
CLAUDE_CODE_ONLY = ("system_prompt", "append_system_prompt", "plugins", "disallowed_tools", "thinking", "max_tokens")
NEEDS_TOOLS = ("tools", "skills", "subagents", "plugins", "mcp_servers", "settings", "files", "patch", "setup")
FROM_THE_TASK = ("login_files", "allowed_tools", "permission_mode", "mcp_servers", "patch", "setup")


@dataclass(frozen=True)
class AgentKind:
    implementation: str  # module:class. It is imported on first use, since each library takes about a second
    unsupported_keys: tuple[str, ...]
    has_workspace: bool = False  # one that bench prepares, and whose changes it records
    is_direct: bool = False  # each turn is one API call, with no process and no tools
    is_external: bool = False  # it starts another maker's agent, which may not read Claude Code's files
    can_judge: bool = False


AGENT_KINDS = {
    "claude-code": AgentKind(
        "bench.agents.claude_code.agent:ClaudeCode", (*FOR_ACP, *FOR_HARBOR), has_workspace=True, can_judge=True
    ),
    "messages": AgentKind(
        "bench.agents.messages:Messages", (*FOR_ACP, *FOR_HARBOR, *NEEDS_TOOLS), is_direct=True, can_judge=True
    ),
    "acp": AgentKind(
        "bench.agents.acp.agent:Acp", (*FOR_HARBOR, *CLAUDE_CODE_ONLY, "settings"), has_workspace=True, is_external=True
    ),
    "harbor": AgentKind("bench.agents.harbor.agent:Harbor", (*CLAUDE_CODE_ONLY, *FROM_THE_TASK), is_external=True),
}
