"""A variant's agent. A key that its kind can't use is refused, since it would pass for having no effect."""

from typing import Any

from bench.content.yaml_reader import SourceLocation
from bench.experiment.loading.variants.builder import VariantBuilder
from bench.experiment.model import AGENTS_OWN, AgentConfig
from bench.experiment.schema.experiment import ExperimentSpec
from bench.text import listing

OWN_INSTRUCTIONS = {"gemini": "GEMINI.md", "codex": "AGENTS.md"}
MOUNTING = (None, "docker", "podman")  # Harbor's other environments may ignore a mount


def agent_of(draft: VariantBuilder, spec: ExperimentSpec, root: SourceLocation, place: SourceLocation) -> AgentConfig:
    keys = {key: value for key, value in draft.agent.items() if value is not None}
    if not keys.get("model") and keys.get("kind") != "acp" and not _harbor_needs_no_model(keys):
        raise (root / "agent").error(
            "'model' is missing, and Claude Code's own default depends on the login. "
            "Add `agent: {model: claude-sonnet-5}`."
        )
    if default_mode(draft) == "auto" and keys.get("kind", "claude-code") == "claude-code":
        keys.setdefault("permission_mode", "auto")
    agent = AgentConfig(**{"model": AGENTS_OWN} | keys)
    given = {key for key in agent.traits.unsupported_keys if _is_set(key, draft) or keys.get(key)}
    given |= {"patch"} & set(agent.traits.unsupported_keys) if draft.patches else set()
    if not agent.traits.has_workspace:
        given |= {"env"} if draft.env else set()
        given |= {"project_config"} if draft.project_config is False else set()
    if agent.traits.is_external:
        given |= {"tools"} & keys.keys()
        given |= set() if agent.is_claude else {"base_url", "api_key_env"} & keys.keys()
    for key in sorted(given):
        raise (place / key).error(f"the {agent.kind} agent can't use `{key}`. Remove it, or use another `kind`.")
    for rule in (rule for rule in agent.allowed_tools if agent.kind == "acp" and "(" in rule):
        raise (place / "agent").error(f"an ACP agent can't be held to {rule!r}. Name the whole tool, or remove it.")
    if agent.kind == "acp" and not agent.command:
        raise (root / "agent").error("an ACP agent needs the `command` that starts it. Add one.")
    if agent.kind == "harbor" or spec.agent.kind == "harbor":
        _check_harbor(agent, draft, spec, place)
    if agent.traits.is_external and spec.isolation == "swap":
        raise (root / "isolation").error("only Claude Code's own configuration can be swapped. Remove `isolation`.")
    return agent


def _is_set(key: str, draft: VariantBuilder) -> bool:
    is_the_agents = key == "env"  # among the unsupported keys this is `agent.env`, and not the variant's
    return key in draft.texts or (bool(getattr(draft, key, None)) and not is_the_agents)


def _harbor_needs_no_model(keys: dict[str, Any]) -> bool:
    return keys.get("kind") == "harbor" and ("job" in keys or keys.get("harbor_agent") in ("oracle", "nop"))


def _check_harbor(agent: AgentConfig, draft: VariantBuilder, spec: ExperimentSpec, place: SourceLocation) -> None:
    if agent.kind != spec.agent.kind:
        raise (place / "agent").error("Harbor runs every variant or none. Set `kind` only in the experiment's `agent`.")
    if None in draft.files.values():
        raise (place / "files").error("Harbor can add a file to a task, but not remove one. Change the task instead.")
    of_the_user = (
        "user_claude_md" in draft.texts or draft.rules or draft.subagents or draft.settings or draft.other_config
    )
    if of_the_user and not agent.is_claude:
        raise place.error("only Harbor's claude-code has a user's configuration. Deliver AGENTS.md through `files`.")
    if (
        (of_the_user or draft.texts or draft.files)
        and agent.environment not in MOUNTING
        and ":" not in str(agent.environment)
    ):
        raise place.error(f"files reach a task as mounts, which {agent.environment} may ignore. Use docker or podman.")


def default_mode(draft: VariantBuilder) -> object:
    """Only `auto` is taken over from settings. The other modes wait for a person, or give up the sandbox's rules."""
    permissions = draft.settings.get("permissions")
    return permissions.get("defaultMode") if isinstance(permissions, dict) else None


def out_of_reach(draft: VariantBuilder, agent: AgentConfig) -> list[str]:
    """What a variant has but can't use, which would pass for having no effect."""
    needs = {"skills": {"Skill"}, "subagents": {"Agent", "Task"}}
    notes = [
        f"its {key} can't be used, since `tools` lacks {min(tools)}"
        for key, tools in needs.items()
        if getattr(draft, key) and agent.tools is not None and tools.isdisjoint(agent.tools)
    ]
    claudes = [
        key
        for key in ("user_claude_md", "claude_md", "rules", "skills", "subagents")
        if key in draft.texts or getattr(draft, key, None)
    ]
    if agent.traits.is_external and not agent.is_claude and claudes:
        notes.append(
            f"its agent may not read `{claudes[0]}`, which is Claude Code's. Deliver AGENTS.md through `files`"
        )
    for program, own in OWN_INSTRUCTIONS.items():
        names = {path.rpartition("/")[2] for path in draft.named_instructions}
        if agent.runs(program) and names and own not in names:
            notes.append(f"its agent reads {own}, and not {listing(sorted(names))}. Rename the file")
    if (mode := default_mode(draft)) not in (None, agent.permission_mode):
        notes.append(
            f"its `defaultMode: {mode}` gives way to `agent.permission_mode`, which is {agent.permission_mode}"
        )
    widening = "sandbox" in draft.settings or "additionalDirectories" in str(draft.settings.get("permissions"))
    if widening and agent.sandbox:
        notes.append("its settings' `sandbox` and `additionalDirectories` are ignored, since `agent.sandbox` decides")
    return notes + [
        f"calls to the MCP server {name!r} are denied, since `allowed_tools` lacks mcp__{name}"
        for name in draft.mcp_servers
        if not any(rule.startswith((f"mcp__{name}", "mcp__*")) for rule in agent.allowed_tools)
    ]
