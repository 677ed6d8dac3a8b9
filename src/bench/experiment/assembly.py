"""From a finished draft to a Variant: imports gathered, sections dropped, and files laid out."""

import re
from typing import Any

from bench.experiment.document import Place
from bench.experiment.draft import Draft
from bench.experiment.factors import Cell
from bench.experiment.files import Overlay, overlaid, user_config_folder
from bench.experiment.instructions import Dropper, gather, survivors
from bench.experiment.model import AGENTS_OWN, Agent, Variant
from bench.experiment.schema.experiment import ExperimentSpec
from bench.experiment.sources import Sources
from bench.words import suggestion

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
MOUNTING = (None, "docker", "podman")  # Harbor's other environments may ignore a mount


def assemble(name: str, cell: Cell, draft: Draft, spec: ExperimentSpec, root: Place, sources: Sources) -> Variant:
    place, contents = root / "factors" if cell.levels else root / "variants" / name, sources.contents
    agent = _agent(draft, spec, root, place)
    drop = Dropper(list(draft.drops))
    user = {"CLAUDE.md": draft.texts["user_claude_md"]} if "user_claude_md" in draft.texts else {}
    user |= {f"rules/{_neutral(key, draft, spec)}.md": rule for key, rule in draft.rules.items()}
    project = {"CLAUDE.md": draft.texts["claude_md"]} if "claude_md" in draft.texts else {}
    for path, instruction in draft.named_instructions.items() if agent.kind in OTHERS else ():
        (user if path.startswith("~/") else project)[re.sub("^~", "home", path)] = instruction
    with place.blamed():
        scopes = {"config": gather(user, drop), "workspace": gather(project, drop)}
        system = {key: drop(text.text) for key, text in draft.texts.items() if key.endswith("system_prompt")}
    for section in (section for section in draft.drops if section not in drop.found):
        fix = suggestion(section, dict.fromkeys(drop.titles))
        raise draft.drops[section].error(f"no instruction file of {name!r} has a section {section!r}. {fix}")

    delivered = {
        scope: {path: contents.add_text(text) for path, text in found.texts.items()} for scope, found in scopes.items()
    }
    sources.paths.update(path for found in scopes.values() for path in found.imported)
    trees = [draft.other_config, *draft.skills.values(), *draft.subagents.values(), delivered["config"]]
    config = {path: file for tree in trees for path, file in tree.items()}
    workspace: Overlay = {**draft.files, **delivered["workspace"]}
    readable = {
        path: contents.text(file)
        for path, file in (*config.items(), *workspace.items())
        if drop.dropped and file and (path.endswith(".md") or path in scopes["config"].texts)
    }
    unresolved = [f"the import {one} (no such file)" for one in scopes["config"].unresolved]
    origins = {f"{scope}/{path}": file for scope, found in scopes.items() for path, file in found.sources.items()}
    origins |= {key: file for key in system if (file := draft.texts[key].file)}
    return Variant(
        name=name,
        agent=agent,
        group=draft.group,
        config=config,
        workspace=workspace,
        elsewhere=overlaid({}, draft.elsewhere),
        plugins=draft.plugins,
        settings=draft.settings,
        mcp_servers=draft.mcp_servers,
        system_prompt=system.get("system_prompt"),
        append_system_prompt=system.get("append_system_prompt"),
        patches=draft.patches,
        setup=draft.setup,
        instructions=[f"{scope}/{path}" for scope, found in scopes.items() for path in found.at_start],
        left_out=draft.left_out + unresolved,
        origins={path: str(file) for path, file in origins.items()},
        levels=cell.levels,
        dropped="".join(drop.dropped),
        notes=survivors("".join(drop.dropped), readable | system) + _out_of_reach(draft, agent),
    )


def _agent(draft: Draft, spec: ExperimentSpec, root: Place, place: Place) -> Agent:
    keys = {key: value for key, value in draft.agent.items() if value is not None}
    if not keys.get("model") and keys.get("kind") != "acp" and not _harbor_needs_no_model(keys):
        raise (root / "agent").error(
            "'model' is missing, and Claude Code's own default depends on the login. "
            "Add `agent: {model: claude-sonnet-5}`."
        )
    agent = Agent(**{"model": AGENTS_OWN} | keys)
    given = {key for key in UNUSABLE[agent.kind] if getattr(draft, key, None) or key in draft.texts or keys.get(key)}
    given |= {"patch"} & set(UNUSABLE[agent.kind]) if draft.patches else set()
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


def _neutral(rule: str, draft: Draft, spec: ExperimentSpec) -> str:
    """The model sees each rule's file name, which mustn't give the variant away."""
    is_swapped = spec.isolation == "swap" and (user_config_folder() / f"rules/{rule}.md").exists()
    if not is_swapped and rule.casefold() in (name.casefold() for name in spec.variants):
        return f"rule-{list(draft.rules).index(rule) + 1}"
    return rule


def _out_of_reach(draft: Draft, agent: Agent) -> list[str]:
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
    widening = "sandbox" in draft.settings or "additionalDirectories" in str(draft.settings.get("permissions"))
    if widening and agent.sandbox:
        notes.append("its settings' `sandbox` and `additionalDirectories` are ignored, since `agent.sandbox` decides")
    return notes + [
        f"calls to the MCP server {name!r} are denied, since `allowed_tools` lacks mcp__{name}"
        for name in draft.mcp_servers
        if not any(rule.startswith((f"mcp__{name}", "mcp__*")) for rule in agent.allowed_tools)
    ]
