"""One row for each kind of agent: where it is implemented, and what it can do."""

from dataclasses import dataclass
from typing import TYPE_CHECKING, Any, Literal

from bench.experiment.builtins import DEFAULT_JUDGE_MODEL

FOR_ACP = ("command", "env", "login_files")
FOR_HARBOR = ("harbor_agent", "environment", "workdir", "arguments", "job")
CLAUDE_CODE_ONLY = ("system_prompt", "append_system_prompt", "plugins", "disallowed_tools", "thinking", "max_tokens")
NEEDS_TOOLS = ("tools", "skills", "subagents", "plugins", "mcp_servers", "settings", "files", "patch", "setup")
FROM_THE_TASK = ("login_files", "allowed_tools", "permission_mode", "mcp_servers", "patch", "setup")


@dataclass(frozen=True)
class Provider:
    """Where calls go, and with which key, if the experiment gives no `base_url` or `api_key_env`."""

    url: str
    url_variable: str  # if it is set, it replaces `url`
    key_variable: str
    judge_model: str | None = None  # the default. With none, the agent's own model judges


ANTHROPIC = Provider("https://api.anthropic.com", "ANTHROPIC_BASE_URL", "ANTHROPIC_API_KEY", DEFAULT_JUDGE_MODEL)


@dataclass(frozen=True)
class AgentKind:
    implementation: str  # module:class. It is imported on first use, since each library takes about a second
    unsupported_keys: tuple[str, ...]
    provider: Provider = ANTHROPIC
    has_workspace: bool = False  # one that bench prepares, and whose changes it records
    is_direct: bool = False  # each turn is one API call, with no process and no tools
    is_external: bool = False  # it starts another maker's agent, which may not read Claude Code's files
    can_judge: bool = False


AGENT_KINDS = {
    "claude-code": AgentKind(
        implementation="bench.agents.claude_code.agent:ClaudeCode",
        unsupported_keys=(*FOR_ACP, *FOR_HARBOR),
        has_workspace=True,
        can_judge=True,
    ),
    "messages": AgentKind(
        implementation="bench.agents.messages:Messages",
        unsupported_keys=(*FOR_ACP, *FOR_HARBOR, *NEEDS_TOOLS),
        is_direct=True,
        can_judge=True,
    ),
    "openai": AgentKind(
        implementation="bench.agents.chat_completions:ChatCompletions",
        unsupported_keys=(*FOR_ACP, *FOR_HARBOR, *NEEDS_TOOLS, "thinking"),
        provider=Provider("https://api.openai.com/v1", "OPENAI_BASE_URL", "OPENAI_API_KEY"),
        is_direct=True,
        can_judge=True,
    ),
    "acp": AgentKind(
        implementation="bench.agents.acp.agent:Acp",
        unsupported_keys=(*FOR_HARBOR, *CLAUDE_CODE_ONLY, "settings"),
        has_workspace=True,
        is_external=True,
    ),
    "harbor": AgentKind(
        implementation="bench.agents.harbor.agent:Harbor",
        unsupported_keys=(*CLAUDE_CODE_ONLY, *FROM_THE_TASK),
        is_external=True,
    ),
}

# What `kind` may be. pydantic checks it against the table, which a type checker can't read.
if TYPE_CHECKING:
    KindName = str
    JudgeKindName = str
else:
    KindName = Literal[*AGENT_KINDS]
    JudgeKindName = Literal[*(name for name, kind in AGENT_KINDS.items() if kind.can_judge)]


def provider_of(kind: str | None) -> Provider:
    return AGENT_KINDS[kind].provider if kind else ANTHROPIC


def merge_agent_keys(inherited: dict[str, Any], own: dict[str, Any]) -> dict[str, Any]:
    """Lay a variant's agent keys over those that it inherits, without passing one provider's key to another."""
    merged = inherited | own
    has_new_provider = provider_of(merged.get("kind")) != provider_of(inherited.get("kind"))
    keeps_address = inherited.get("base_url") and inherited["base_url"] == merged["base_url"]
    if has_new_provider and not keeps_address and "api_key_env" not in own:
        merged.pop("api_key_env", None)
    return merged
