"""A variant's agent. A key that its kind can't use is refused, since it would pass for having no effect."""

from typing import Any

from bench.content.yaml_reader import SourceLocation
from bench.experiment.loading.variants.builder import VariantBuilder
from bench.experiment.model import UNNAMED_MODEL, AgentConfig
from bench.experiment.schema.experiment import ExperimentSpec
from bench.text import listing

OWN_INSTRUCTIONS = {"gemini": "GEMINI.md", "codex": "AGENTS.md"}
NEEDED_TOOLS = {"skills": {"Skill"}, "subagents": {"Agent", "Task"}}  # any one of each set will do
CLAUDE_CODE_FILES = ("user_claude_md", "claude_md", "rules", "skills", "subagents")
MOUNTING = (None, "docker", "podman")  # Harbor's other environments may ignore a mount


def agent_of(
    builder: VariantBuilder, spec: ExperimentSpec, root: SourceLocation, location: SourceLocation
) -> AgentConfig:
    keys = {key: value for key, value in builder.agent.items() if value is not None}
    if not keys.get("model") and keys.get("kind") != "acp" and not _harbor_needs_no_model(keys):
        raise (root / "agent").error(
            "'model' is missing, and Claude Code's own default depends on the login. "
            "Add `agent: {model: claude-sonnet-5}`."
        )
    if default_mode(builder) == "auto" and keys.get("kind", "claude-code") == "claude-code":
        keys.setdefault("permission_mode", "auto")
    agent = AgentConfig(**{"model": UNNAMED_MODEL} | keys)
    unsupported = _unsupported_keys(agent, keys, builder)
    if unsupported:
        key = min(unsupported)
        raise (location / key).error(f"the {agent.kind} agent can't use `{key}`. Remove it, or use another `kind`.")
    if agent.kind == "acp":
        _check_acp(agent, root, location)
    if agent.kind == "harbor" or spec.agent.kind == "harbor":
        _check_harbor(agent, builder, spec, location)
    if agent.traits.is_external and spec.isolation == "swap":
        raise (root / "isolation").error("only Claude Code's own configuration can be swapped. Remove `isolation`.")
    return agent


def _unsupported_keys(agent: AgentConfig, agent_keys: dict[str, Any], builder: VariantBuilder) -> set[str]:
    """Find the keys that the variant or its agent sets, but that this kind of agent can't use."""
    keys = {key for key in agent.traits.unsupported_keys if _variant_sets(key, builder) or agent_keys.get(key)}
    if not agent.traits.has_workspace:
        if builder.env:
            keys.add("env")
        if builder.project_config is False:
            keys.add("project_config")
    if agent.traits.is_external:
        keys |= {"tools"} & agent_keys.keys()
        if not agent.is_claude:
            keys |= {"base_url", "api_key_env"} & agent_keys.keys()
    return keys


def _variant_sets(key: str, builder: VariantBuilder) -> bool:
    if key == "env":  # among the unsupported keys this is `agent.env`, and not the variant's
        return False
    if key == "patch":
        return bool(builder.patches)
    return key in builder.texts or bool(getattr(builder, key, None))


def _check_acp(agent: AgentConfig, root: SourceLocation, location: SourceLocation) -> None:
    for rule in agent.allowed_tools:
        if "(" in rule:
            message = f"an ACP agent can't be held to {rule!r}. Name the whole tool, or remove it."
            raise (location / "agent").error(message)
    if not agent.command:
        raise (root / "agent").error("an ACP agent needs the `command` that starts it. Add one.")


def _harbor_needs_no_model(keys: dict[str, Any]) -> bool:
    return keys.get("kind") == "harbor" and ("job" in keys or keys.get("harbor_agent") in ("oracle", "nop"))


def _check_harbor(agent: AgentConfig, builder: VariantBuilder, spec: ExperimentSpec, location: SourceLocation) -> None:
    if agent.kind != spec.agent.kind:
        raise (location / "agent").error(
            "Harbor runs every variant or none. Set `kind` only in the experiment's `agent`."
        )
    if None in builder.files.values():
        raise (location / "files").error(
            "Harbor can add a file to a task, but not remove one. Change the task instead."
        )
    has_user_config = (
        "user_claude_md" in builder.texts
        or builder.rules
        or builder.subagents
        or builder.settings
        or builder.other_config
    )
    if has_user_config and not agent.is_claude:
        raise location.error("only Harbor's claude-code has a user's configuration. Deliver AGENTS.md through `files`.")
    needs_mounts = has_user_config or builder.texts or builder.files
    is_custom = ":" in str(agent.environment)  # the user's own class, as module:name
    if needs_mounts and agent.environment not in MOUNTING and not is_custom:
        raise location.error(
            f"files reach a task as mounts, which {agent.environment} may ignore. Use docker or podman."
        )


def default_mode(builder: VariantBuilder) -> object:
    """Return the permission mode in a variant's settings.

    Only `auto` is ever used. The other modes wait for a person, or give up the sandbox's rules.
    """
    permissions = builder.settings.get("permissions")
    return permissions.get("defaultMode") if isinstance(permissions, dict) else None


def notes_on_unusable(builder: VariantBuilder, agent: AgentConfig) -> list[str]:
    """Point out what a variant has but its agent can't use, which would look like having no effect."""
    notes = []
    for key, tools in NEEDED_TOOLS.items():
        if getattr(builder, key) and agent.tools is not None and tools.isdisjoint(agent.tools):
            notes.append(f"its {key} can't be used, since `tools` lacks {min(tools)}")

    claude_keys = [key for key in CLAUDE_CODE_FILES if _variant_sets(key, builder)]
    if claude_keys and agent.traits.is_external and not agent.is_claude:
        notes.append(
            f"its agent may not read `{claude_keys[0]}`, which is Claude Code's. Deliver AGENTS.md through `files`"
        )
    names = {path.rpartition("/")[2] for path in builder.named_instructions}
    for program, own in OWN_INSTRUCTIONS.items():
        if agent.runs(program) and names and own not in names:
            notes.append(f"its agent reads {own}, and not {listing(sorted(names))}. Rename the file")

    mode = default_mode(builder)
    if mode not in (None, agent.permission_mode):
        notes.append(
            f"its `defaultMode: {mode}` gives way to `agent.permission_mode`, which is {agent.permission_mode}"
        )
    sets_rights = "sandbox" in builder.settings or "additionalDirectories" in str(builder.settings.get("permissions"))
    if sets_rights and agent.sandbox:
        notes.append("its settings' `sandbox` and `additionalDirectories` are ignored, since `agent.sandbox` decides")
    for name in builder.mcp_servers:
        if not any(rule.startswith((f"mcp__{name}", "mcp__*")) for rule in agent.allowed_tools):
            notes.append(f"calls to the MCP server {name!r} are denied, since `allowed_tools` lacks mcp__{name}")
    return notes
