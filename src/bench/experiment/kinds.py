"""What each kind of agent can be given. Anything else is refused, since it would pass for having no effect."""

from typing import Any

from bench.experiment.document import Place
from bench.experiment.draft import Draft
from bench.experiment.model import AGENTS_OWN, Agent, HarborTask, Prompt, Variant
from bench.experiment.prompts import PromptSpecs
from bench.experiment.schema.experiment import ExperimentSpec
from bench.words import listing

FOR_ACP = ("command", "env", "login_files")
FOR_HARBOR = ("harbor_agent", "environment", "workdir", "arguments", "job")
CLAUDE_CODES_OWN = ("system_prompt", "append_system_prompt", "plugins", "disallowed_tools", "thinking", "max_tokens")
UNUSABLE = {
    "claude-code": (*FOR_ACP, *FOR_HARBOR),
    "messages": (
        *FOR_ACP,
        *FOR_HARBOR,
        *("tools", "skills", "subagents", "plugins", "mcp_servers", "settings", "files", "patch", "setup"),
    ),
    "acp": (*FOR_HARBOR, *CLAUDE_CODES_OWN, "settings"),
    "harbor": (*CLAUDE_CODES_OWN, "login_files", "allowed_tools", "permission_mode", "mcp_servers", "patch", "setup"),
}
OTHERS = ("acp", "harbor")  # the kinds that may be any agent
WITHOUT_WORKSPACE = ("messages", "harbor")  # that bench prepares
OWN_INSTRUCTIONS = {"gemini": "GEMINI.md", "codex": "AGENTS.md"}
MOUNTING = (None, "docker", "podman")  # Harbor's other environments may ignore a mount


def agent_of(draft: Draft, spec: ExperimentSpec, root: Place, place: Place) -> Agent:
    keys = {key: value for key, value in draft.agent.items() if value is not None}
    if not keys.get("model") and keys.get("kind") != "acp" and not _harbor_needs_no_model(keys):
        raise (root / "agent").error(
            "'model' is missing, and Claude Code's own default depends on the login. "
            "Add `agent: {model: claude-sonnet-5}`."
        )
    if default_mode(draft) == "auto" and keys.get("kind", "claude-code") == "claude-code":
        keys.setdefault("permission_mode", "auto")
    agent = Agent(**{"model": AGENTS_OWN} | keys)
    given = {key for key in UNUSABLE[agent.kind] if _is_set(key, draft) or keys.get(key)}
    given |= {"patch"} & set(UNUSABLE[agent.kind]) if draft.patches else set()
    if agent.kind in WITHOUT_WORKSPACE:
        given |= {"env"} if draft.env else set()
        given |= {"project_config"} if draft.project_config is False else set()
    if agent.kind in OTHERS:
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
    if agent.kind in OTHERS and spec.isolation == "swap":
        raise (root / "isolation").error("only Claude Code's own configuration can be swapped. Remove `isolation`.")
    return agent


def _is_set(key: str, draft: Draft) -> bool:
    is_the_agents = key == "env"  # in UNUSABLE this is `agent.env`, and not the variant's
    return key in draft.texts or (bool(getattr(draft, key, None)) and not is_the_agents)


def _harbor_needs_no_model(keys: dict[str, Any]) -> bool:
    return keys.get("kind") == "harbor" and ("job" in keys or keys.get("harbor_agent") in ("oracle", "nop"))


def _check_harbor(agent: Agent, draft: Draft, spec: ExperimentSpec, place: Place) -> None:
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


def check_prompts(
    variants: dict[str, Variant],
    prompts: dict[str, Prompt],
    specs: PromptSpecs,
    experiment: ExperimentSpec,
    root: Place,
) -> None:
    if experiment.agent.kind == "harbor":
        _check_tasks(variants, prompts, specs, experiment, root)
    kinds = {variant.agent.kind for variant in variants.values()}.intersection(WITHOUT_WORKSPACE)
    for one, place in [(experiment, root), *specs.values()] if kinds else ():
        if key := next((key for key in ("setup", "env") if getattr(one, key)), None):
            raise (place / key).error(f"the {min(kinds)} agent can't use `{key}`. Remove it, or use another `kind`.")
    is_plain = any(variant.agent.kind == "messages" for variant in variants.values())
    for spec, place in specs.values() if is_plain else ():
        if spec.workspace or spec.files or any(check.needs_workspace for check in spec.checks):
            raise place.error("the messages agent has no workspace. Put the text in `input`, or use kind: claude-code.")
        if any(turn.split()[0] == "/compact" for turn in spec.input):
            raise place.error("only Claude Code can /compact. Remove that turn, or use kind: claude-code.")


def _check_tasks(
    variants: dict[str, Variant], prompts: dict[str, Prompt], specs: PromptSpecs, spec: ExperimentSpec, root: Place
) -> None:
    if spec.limits.given():
        raise (root / "limits").error("a Harbor task has its own. Change them with the agent's `arguments`.")
    for name, (prompt, place) in specs.items():
        if not (task := prompts[name].task) and not all(variant.agent.job for variant in variants.values()):
            raise place.error("Harbor runs only its own tasks. Name a task's or a dataset's folder.")
        has_file_check = any(check.needs_workspace for check in prompt.checks)
        if prompt.workspace or prompt.files or prompt.limits.given() or has_file_check:
            raise place.error("a Harbor task has its own files, tests and limits. Put these in the task.")
        with place.blamed():
            for variant in variants.values():
                if task:
                    _check_task(name, task, len(prompt.input), variant)


def _check_task(name: str, task: HarborTask, steps: int, variant: Variant) -> None:
    agent = variant.agent
    if variant.workspace and not (task.workdir or agent.workdir):
        raise ValueError(f"{name} doesn't say where its agent works. Give the agent's `workdir`, such as /app.")
    # Harbor moves Claude Code's config folder after each step, and Docker makes a mount's parents root's.
    is_mounted = variant.settings or any(not path.startswith("skills/") for path in variant.config)
    if is_mounted and (steps > 1 or not task.is_root):
        why = "has several steps" if steps > 1 else "doesn't run as root"
        raise ValueError(f"{name} {why}, so a user's configuration can't reach it. Use `claude_md` or `files`.")
    if task.variables and {"--yes", "-y"}.isdisjoint(agent.arguments):
        raise ValueError(
            f"{name} wants {listing(task.variables)} from this machine. To allow that, give the agent "
            "`arguments: --yes`, and name them in its `env`."
        )


def default_mode(draft: Draft) -> object:
    """Only `auto` is taken over from settings. The other modes wait for a person, or give up the sandbox's rules."""
    permissions = draft.settings.get("permissions")
    return permissions.get("defaultMode") if isinstance(permissions, dict) else None


def out_of_reach(draft: Draft, agent: Agent) -> list[str]:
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
    if agent.kind in OTHERS and not agent.is_claude and claudes:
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
