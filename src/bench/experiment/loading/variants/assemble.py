"""From a finished VariantBuilder to a Variant: imports gathered, sections dropped, and files laid out."""

from collections.abc import Collection

from bench.content.files import Overlay, Tree, overlaid, user_config_folder
from bench.content.yaml_reader import SourceLocation
from bench.experiment.loading.sources import Sources
from bench.experiment.loading.variants.agent import agent_of, notes_on_unusable
from bench.experiment.loading.variants.builder import VariantBuilder
from bench.experiment.loading.variants.config_files import unfrozen_entries
from bench.experiment.loading.variants.factors import Cell
from bench.experiment.loading.variants.installed_plugins import lay_out_installed
from bench.experiment.loading.variants.self_contained import links_for_duplicates, self_contained
from bench.experiment.model import AgentConfig, Variant
from bench.experiment.moved_projects import EarlierBatch
from bench.experiment.project_config import instruction_texts, is_instruction_file, without_configuration
from bench.experiment.schema.experiment import ExperimentSpec
from bench.experiment.secrets.patterns import is_credential
from bench.instructions import markdown
from bench.instructions.imports import Gathered, Instruction, SectionRemover, gather, leftover_text
from bench.text import listing, suggestion


def set_project_instructions(builders: Collection[VariantBuilder], starts: Collection[Tree]) -> None:
    """Remove the workspace's own instruction files once a variant sets CLAUDE.md, so that none quietly keeps them."""
    if not any(map(_sets_claude_md, builders)):
        return
    present = sorted({path for tree in starts for path in tree if is_instruction_file(path)})
    for builder in builders:
        if _sets_claude_md(builder):
            unwanted = [path for path in present if path == ".claude/CLAUDE.md"]
            fix = ""
        elif builder.project_config is None:
            unwanted = present
            fix = ". To keep them, add `project_config: true`"
        else:
            continue
        removed = [path for path in unwanted if path not in builder.files]
        if removed:
            builder.files = dict.fromkeys(removed) | builder.files
            builder.notes.append(
                f"runs without the workspace's own {listing(removed)}, since the variants set CLAUDE.md{fix}"
            )


def _sets_claude_md(builder: VariantBuilder) -> bool:
    return "claude_md" in builder.texts or bool(builder.files.get("CLAUDE.md"))


def assemble(
    name: str,
    cell: Cell,
    builder: VariantBuilder,
    spec: ExperimentSpec,
    root: SourceLocation,
    sources: Sources,
    starts: Collection[Tree],
) -> Variant:
    """Freeze a variant. `starts` has each set of files that a prompt starts from."""
    location = root / "factors" if cell.levels else root / "variants" / name
    contents = sources.contents
    agent = agent_of(builder, spec, root, location)

    remover = SectionRemover(list(builder.drops))
    with location.locate_errors():
        scopes = _instruction_files(name, builder, agent, spec, remover, sources.earlier)
        system = {key: remover(text.text) for key, text in builder.texts.items() if key.endswith("system_prompt")}
    delivered: dict[str, Tree] = {}
    for scope, gathered in scopes.items():
        sources.paths.update(gathered.imported)
        delivered[scope] = {path: contents.add_text(text) for path, text in gathered.texts.items()}
    workspace: Overlay = {**builder.files, **delivered["workspace"]}
    with location.locate_errors():
        project_drops = _drop_from_workspaces(remover, workspace, starts, builder, sources)
    _refuse_unknown_sections(name, builder, remover)

    trees = [builder.other_config, *builder.skills.values(), *builder.subagents.values(), delivered["config"]]
    config = {path: file for tree in trees for path, file in tree.items()}
    config |= lay_out_installed(builder, contents) | links_for_duplicates(config, builder, sources)
    redirects: dict[str, str] = {}
    has_config_folder = builder.config_folder or agent.kind == "claude-code"
    if spec.isolation == "private" and has_config_folder and not agent.traits.is_direct:
        with location.locate_errors():
            config, redirects = self_contained(config, [*scopes["workspace"].texts.values()], builder, sources)

    remaining = {}  # the texts in which a dropped sentence could still stand
    if remover.dropped:
        for path, file in (*config.items(), *workspace.items()):
            is_instructions = path.endswith(".md") or path in scopes["config"].texts
            is_cut_later = project_drops and path in builder.files and is_instruction_file(path)
            if file and is_instructions and not is_cut_later:
                remaining[path] = contents.text(file)
    dropped = "".join(remover.dropped)
    return Variant(
        name=name,
        agent=agent,
        group=builder.group,
        config=config,
        workspace=workspace,
        elsewhere=overlaid({}, builder.elsewhere),
        plugins=builder.plugins,
        settings=builder.settings,
        mcp_servers=builder.mcp_servers,
        system_prompt=system.get("system_prompt"),
        append_system_prompt=system.get("append_system_prompt"),
        patches=builder.patches,
        setup=builder.setup,
        env=builder.env,
        project_config=builder.project_config is not False,
        project_drops=project_drops,
        instructions=[f"{scope}/{path}" for scope, gathered in scopes.items() for path in gathered.at_start],
        named=builder.named,
        optional=sorted(builder.optional),
        redirects=redirects,
        left_out=_left_out(builder, config, scopes["config"]),
        origins=_origins(builder, system, scopes),
        levels=cell.levels,
        dropped=dropped,
        notes=builder.notes + leftover_text(dropped, remaining | system) + notes_on_unusable(builder, agent),
    )


def _refuse_unknown_sections(name: str, builder: VariantBuilder, remover: SectionRemover) -> None:
    for section, location in builder.drops.items():
        if section not in remover.found:
            fix = suggestion(section, dict.fromkeys(remover.titles))
            raise location.error(f"no instruction file of {name!r} has a section {section!r}. {fix}")


def _origins(builder: VariantBuilder, system_prompts: Collection[str], scopes: dict[str, Gathered]) -> dict[str, str]:
    """Map each of a variant's files and system prompts to the user's file behind it."""
    origins = dict(builder.origins)
    for key in system_prompts:
        file = builder.texts[key].file
        if file:
            origins[key] = file
    for scope, gathered in scopes.items():
        origins |= {f"{scope}/{path}": file for path, file in gathered.sources.items()}
    return {path: str(file) for path, file in origins.items()}


def _instruction_files(
    name: str,
    builder: VariantBuilder,
    agent: AgentConfig,
    spec: ExperimentSpec,
    remover: SectionRemover,
    earlier: EarlierBatch,
) -> dict[str, Gathered]:
    """Gather the instruction files and their imports, for the scopes "config" and "workspace"."""
    user = {}
    project = {}
    if "user_claude_md" in builder.texts:
        user["CLAUDE.md"] = builder.texts["user_claude_md"]
    user |= _rules(builder, spec)
    if "claude_md" in builder.texts:
        project["CLAUDE.md"] = builder.texts["claude_md"]
    if agent.traits.is_external:
        for path, instruction in builder.named_instructions.items():
            if path.startswith("~/"):
                user["home" + path.removeprefix("~")] = instruction
            else:
                project[path] = instruction
    folder = builder.config_folder or user_config_folder()
    return {
        scope: gather(roots, remover, folder, is_credential, scope, earlier.import_names(name, scope))
        for scope, roots in {"config": user, "workspace": project}.items()
    }


def _rules(builder: VariantBuilder, spec: ExperimentSpec) -> dict[str, Instruction]:
    """Lay out the rules. As in Claude Code, two that link to one file are one."""
    rules: dict[str, Instruction] = {}
    for name, rule in builder.rules.items():
        is_repeated = rule.file is not None and any(rule.file == earlier.file for earlier in rules.values())
        if is_repeated and builder.config_folder:
            continue
        path = f"rules/{_neutral_name(name, builder, spec)}.md"
        rules[path] = rule
        written = f"config/rules/{name}.md"
        builder.named = {
            label: [f"config/{path}" if named == written else named for named in paths]
            for label, paths in builder.named.items()
        }
    return rules


def _neutral_name(rule: str, builder: VariantBuilder, spec: ExperimentSpec) -> str:
    """Rename a rule that is named after a variant, since the model sees each rule's file name."""
    is_swapped = spec.isolation == "swap" and (user_config_folder() / f"rules/{rule}.md").exists()
    if not is_swapped and rule.casefold() in (name.casefold() for name in spec.variants):
        return f"rule-{list(builder.rules).index(rule) + 1}"
    return rule


def _drop_from_workspaces(
    remover: SectionRemover, overlay: Overlay, starts: Collection[Tree], builder: VariantBuilder, sources: Sources
) -> list[str]:
    """Run `remover` over the workspaces' own instruction files. Returns its sections, if any such file has one."""
    if not remover.names:
        return []
    texts: dict[str, None] = {}
    for tree in starts:
        own = without_configuration(tree) if builder.project_config is False else tree
        texts |= dict.fromkeys(instruction_texts(overlaid(own, overlay), sources.contents).values())
    before = [markdown.normalised(text) for text in texts]
    after = [remover(text) for text in before]
    return remover.names if after != before else []


def _left_out(builder: VariantBuilder, config: Tree, gathered: Gathered) -> list[str]:
    left_out = list(dict.fromkeys(builder.left_out))
    unfrozen = unfrozen_entries(builder.config_folder, config) if builder.config_folder else []
    if unfrozen:
        left_out.append(f"{listing(unfrozen, 40)} (credentials, history and other state, or nothing refers to it)")
    return left_out + [f"the import {name} (no such file)" for name in gathered.unresolved]
