"""From a finished draft to a Variant: imports gathered, sections dropped, and files laid out."""

import json
import os
import re
from collections.abc import Collection
from pathlib import Path

from bench.content.files import Overlay, Tree, digest_of, locate, overlaid, user_config_folder
from bench.content.yaml_reader import SourceLocation
from bench.experiment.loading.sources import Sources
from bench.experiment.loading.variants.agent import agent_of, out_of_reach
from bench.experiment.loading.variants.builder import VariantBuilder
from bench.experiment.loading.variants.config_files import frozen_copy, referenced_files, texts_of, unfrozen_entries
from bench.experiment.loading.variants.factors import Cell
from bench.experiment.loading.variants.installed_plugins import lay_out_installed
from bench.experiment.model import AgentConfig, Variant
from bench.experiment.moved_projects import Earlier
from bench.experiment.project_config import instruction_texts, is_instruction_file, without_configuration
from bench.experiment.schema.experiment import ExperimentSpec
from bench.experiment.secrets.patterns import is_credential
from bench.instructions import markdown
from bench.instructions.config_paths import in_config_folder, redirected_settings, redirects_for
from bench.instructions.imports import Gathered, Instruction, SectionRemover, gather, leftover_text
from bench.text import listing, slug, suggestion

MAIN_FILES = ("CLAUDE.md", ".claude/CLAUDE.md")
SKILL_OR_COMMAND = re.compile(r"skills/[^/]+/SKILL\.md|commands/.*\.md")


def set_project_instructions(drafts: Collection[VariantBuilder], starts: Collection[Tree]) -> None:
    """Once a variant sets the project's CLAUDE.md, the others must not quietly keep the workspace's own."""

    def sets_claude_md(draft: VariantBuilder) -> bool:
        return "claude_md" in draft.texts or bool(draft.files.get("CLAUDE.md"))

    if not any(map(sets_claude_md, drafts)):
        return
    present = sorted({path for tree in starts for path in tree if is_instruction_file(path)})
    for draft in drafts:
        if sets_claude_md(draft):
            rivals = [path for path in present if path in MAIN_FILES and path != "CLAUDE.md"]
        else:
            rivals = present if draft.project_config is None else []
        removed = [path for path in rivals if path not in draft.files]
        draft.files = dict.fromkeys(removed) | draft.files
        if removed:
            fix = "" if sets_claude_md(draft) else ". To keep them, add `project_config: true`"
            draft.notes.append(
                f"runs without the workspace's own {listing(removed)}, since the variants set CLAUDE.md{fix}"
            )


def assemble(
    name: str,
    cell: Cell,
    draft: VariantBuilder,
    spec: ExperimentSpec,
    root: SourceLocation,
    sources: Sources,
    starts: Collection[Tree],
) -> Variant:
    place, contents = root / "factors" if cell.levels else root / "variants" / name, sources.contents
    agent = agent_of(draft, spec, root, place)
    drop = SectionRemover(list(draft.drops))
    with place.locate_errors():
        scopes = _instruction_files(name, draft, agent, spec, drop, sources.earlier)
        system = {key: drop(text.text) for key, text in draft.texts.items() if key.endswith("system_prompt")}
    sources.paths.update(path for found in scopes.values() for path in found.imported)
    delivered = {
        scope: {path: contents.add_text(text) for path, text in found.texts.items()} for scope, found in scopes.items()
    }
    workspace: Overlay = {**draft.files, **delivered["workspace"]}
    with place.locate_errors():
        project_drops = _drop_from_workspaces(drop, workspace, starts, draft, sources)
    for section in (section for section in draft.drops if section not in drop.found):
        fix = suggestion(section, dict.fromkeys(drop.titles))
        raise draft.drops[section].error(f"no instruction file of {name!r} has a section {section!r}. {fix}")

    trees = [draft.other_config, *draft.skills.values(), *draft.subagents.values(), delivered["config"]]
    config = {path: file for tree in trees for path, file in tree.items()}
    config |= lay_out_installed(draft, contents) | _links_for_twins(config, draft, sources)
    redirects: dict[str, str] = {}
    if (
        spec.isolation == "private"
        and not agent.traits.is_direct
        and (draft.config_folder or agent.kind == "claude-code")
    ):
        with place.locate_errors():
            config, redirects = _self_contained(config, [*scopes["workspace"].texts.values()], draft, sources)

    readable = {
        path: contents.text(file)
        for path, file in (*config.items(), *workspace.items())
        if drop.dropped and file and (path.endswith(".md") or path in scopes["config"].texts)
        if not (project_drops and path in draft.files and is_instruction_file(path))
    }
    origins = draft.origins | {key: file for key in system if (file := draft.texts[key].file)}
    origins |= {f"{scope}/{path}": file for scope, found in scopes.items() for path, file in found.sources.items()}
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
        env=draft.env,
        project_config=draft.project_config is not False,
        project_drops=project_drops,
        instructions=[f"{scope}/{path}" for scope, found in scopes.items() for path in found.at_start],
        named=draft.named,
        optional=sorted(draft.optional),
        redirects=redirects,
        left_out=_left_out(draft, config, scopes["config"]),
        origins={path: str(file) for path, file in origins.items()},
        levels=cell.levels,
        dropped="".join(drop.dropped),
        notes=draft.notes + leftover_text("".join(drop.dropped), readable | system) + out_of_reach(draft, agent),
    )


def _instruction_files(
    name: str, draft: VariantBuilder, agent: AgentConfig, spec: ExperimentSpec, drop: SectionRemover, earlier: Earlier
) -> dict[str, Gathered]:
    user = {"CLAUDE.md": draft.texts["user_claude_md"]} if "user_claude_md" in draft.texts else {}
    user |= _rules(draft, spec)
    project = {"CLAUDE.md": draft.texts["claude_md"]} if "claude_md" in draft.texts else {}
    for path, instruction in draft.named_instructions.items() if agent.traits.is_external else ():
        (user if path.startswith("~/") else project)[re.sub("^~", "home", path)] = instruction
    folder = draft.config_folder or user_config_folder()
    scopes = {"config": user, "workspace": project}
    return {
        scope: gather(roots, drop, folder, is_credential, scope, earlier.import_names(name, scope))
        for scope, roots in scopes.items()
    }


def _rules(draft: VariantBuilder, spec: ExperimentSpec) -> dict[str, Instruction]:
    """Lay out the rules. As in Claude Code, two that link to one file are one."""
    rules: dict[str, Instruction] = {}
    for name, rule in draft.rules.items():
        is_repeated = rule.file is not None and any(rule.file == earlier.file for earlier in rules.values())
        if is_repeated and draft.config_folder:
            continue
        path = f"rules/{_neutral(name, draft, spec)}.md"
        rules[path] = rule
        written = f"config/rules/{name}.md"
        draft.named = {
            label: [f"config/{path}" if one == written else one for one in paths]
            for label, paths in draft.named.items()
        }
    return rules


def _neutral(rule: str, draft: VariantBuilder, spec: ExperimentSpec) -> str:
    """The model sees each rule's file name, which mustn't give the variant away."""
    is_swapped = spec.isolation == "swap" and (user_config_folder() / f"rules/{rule}.md").exists()
    if not is_swapped and rule.casefold() in (name.casefold() for name in spec.variants):
        return f"rule-{list(draft.rules).index(rule) + 1}"
    return rule


def _drop_from_workspaces(
    drop: SectionRemover, overlay: Overlay, starts: Collection[Tree], draft: VariantBuilder, sources: Sources
) -> list[str]:
    """Show `drop` the workspaces' own instruction files. Returns its sections, if any of those files has one."""
    if not drop.names:
        return []
    texts: dict[str, None] = {}
    for tree in starts:
        own = without_configuration(tree) if draft.project_config is False else tree
        texts |= dict.fromkeys(instruction_texts(overlaid(own, overlay), sources.contents).values())
    plain = [text.removeprefix("\ufeff").replace("\r\n", "\n") for text in texts]
    return drop.names if [drop(text) for text in plain] != plain else []


def _origin(path: str, draft: VariantBuilder) -> Path | None:
    """Find the real file behind one in the variant's config folder."""
    for parent in Path("config", path).parents:
        if str(parent) in draft.origins:
            return (draft.origins[str(parent)] / Path("config", path).relative_to(parent)).resolve()
    return None


def _links_for_twins(config: Tree, draft: VariantBuilder, sources: Sources) -> Tree:
    """Link skills and commands that are one file to each other, so that Claude Code lists them once here too."""
    first: dict[Path, str] = {}
    links: Tree = {}
    for path, file in config.items():
        real = _origin(path, draft) if SKILL_OR_COMMAND.fullmatch(path) and file.kind != "link" else None
        if real and (twin := first.setdefault(real, path)) != path and config[twin] == file:
            links[path] = sources.contents.add_text(os.path.relpath(twin, Path(path).parent))._replace(kind="link")
    return links


def _self_contained(
    config: Tree, other_texts: list[str], draft: VariantBuilder, sources: Sources
) -> tuple[Tree, dict[str, str]]:
    """Add the files that the variant refers to, and find the paths that must lead to those copies."""
    contents, folder = sources.contents, draft.config_folder or user_config_folder()
    moved = _linked_from_elsewhere(config, draft, folder)
    for path, source in _mentioned_files(config, folder, sources).items():
        config = frozen_copy(source, path, draft, sources) | config
        moved[path] = source
    texts = [text for tree in (config, *draft.plugins.values()) for text in texts_of(tree, contents)]
    settings = json.dumps([draft.settings, draft.mcp_servers], ensure_ascii=False).replace('\\"', '"')
    needed = referenced_files([*texts, *other_texts, settings], draft, sources)
    draft.settings = redirected_settings(draft.settings, folder, moved)
    draft.mcp_servers = redirected_settings(draft.mcp_servers, folder, moved)
    return needed | config, redirects_for([*texts, *texts_of(needed, contents)], folder, moved)


def _linked_from_elsewhere(config: Tree, draft: VariantBuilder, folder: Path) -> dict[str, Path]:
    """Find the skills and folders whose real files lie outside the config folder, as in a dotfiles repository."""
    names = {"/".join(path.split("/")[: 2 if path.startswith("skills/") else 1]) for path in config}
    if draft.config_folder:
        names |= {path.name for path in folder.iterdir() if path.is_symlink() and path.is_dir()}
    real = {name: (folder / name).resolve() for name in sorted(names) if (folder / name).is_symlink()}
    is_used = {name: draft.config_folder or f"config/{name}" in draft.origins for name in real}
    return {name: path for name, path in real.items() if is_used[name] and not Path.home().is_relative_to(path)}


def _mentioned_files(config: Tree, folder: Path, sources: Sources) -> dict[str, Path]:
    """Find the files outside the config folder that a skill or command attaches with @, and name their copies."""
    texts = texts_of({path: config[path] for path in filter(SKILL_OR_COMMAND.fullmatch, config)}, sources.contents)
    names = {name for text in texts for name in markdown.imports(text) if name.startswith(("~/", "/"))}
    paths = (locate(name.replace("\\ ", " "), folder) for name in sorted(names))
    outside = [path for path in paths if os.path.isfile(path) and not in_config_folder(path, folder)]  # noqa: PTH113
    return {f"imports/{digest_of(bytes(path))[:6]}-{slug(path.name)}": path for path in outside}


def _left_out(draft: VariantBuilder, config: Tree, gathered: Gathered) -> list[str]:
    found = list(dict.fromkeys(draft.left_out))
    if draft.config_folder and (rest := unfrozen_entries(draft.config_folder, config)):
        found.append(f"{listing(rest, most=40)} (credentials, history and other state, or nothing refers to it)")
    return found + [f"the import {one} (no such file)" for one in gathered.unresolved]
