"""From an experiment file to an Experiment, refusing bad input before anything is spent."""

import os
from collections.abc import Collection
from pathlib import Path
from typing import Any, TypeVar

from bench.content.files import Tree, default_name, experiment_file, inside_workspace, is_under, overlaid
from bench.content.yaml_reader import SourceLocation, read_document, validate
from bench.errors import InputError
from bench.experiment.loading.agent_support import check_prompts
from bench.experiment.loading.prompts import PromptSpecs, read_prompts, resolve_prompts
from bench.experiment.loading.scoring import resolve_scoring
from bench.experiment.loading.sources import Sources
from bench.experiment.loading.variants.assemble import assemble, set_project_instructions
from bench.experiment.loading.variants.builder import VariantBuilder
from bench.experiment.loading.variants.factors import cells_of
from bench.experiment.loading.variants.resolve import VariantResolver
from bench.experiment.model import Experiment, Prompt, SpendLimits, Variant, Workspace
from bench.experiment.moved_projects import EarlierBatch
from bench.experiment.schema.experiment import ExperimentSpec
from bench.text import listing, nearest, short_path

MAX_RUNS = 1_000_000
Owner = TypeVar("Owner", Variant, Prompt)


def load(path: Path | str, swapped: Collection[Path] = (), earlier: Experiment | None = None) -> Experiment:
    """Read an experiment's file, and all that it names.

    `swapped` names the files that another batch has replaced for now, which must not be taken for the user's.
    `earlier` is the experiment as its batch froze it. What has only moved since then keeps its fingerprint.
    """
    data, root = read_experiment(path)
    live = resolve(data, root, swapped, earlier=earlier)
    if earlier is None or not _conceals_within_texts(live):
        return live
    # A batch that holds its keys openly has them in its fingerprints too. It continues, and is frozen without them.
    plain = live
    if not _conceals_within_texts(earlier):
        plain = resolve(data, root, swapped, earlier=earlier, leaves_keys=True)
    variants = _known_as(live.variants, plain.variants, earlier.variants)
    prompts = _known_as(live.prompts, plain.prompts, earlier.prompts)
    return live.model_copy(update={"variants": variants, "prompts": prompts})


def _conceals_within_texts(experiment: Experiment) -> bool:
    return any(source.around for source in experiment.secrets.values())


def _known_as(live: dict[str, Owner], plain: dict[str, Owner], earlier: dict[str, Owner]) -> dict[str, Owner]:
    """Give each variant or prompt its earlier fingerprint, if only concealing has changed that."""
    known = dict(live)
    for name in live.keys() & earlier.keys():
        now = live[name].fingerprint
        then = earlier[name].fingerprint
        if now != then and then in (plain[name].fingerprint, earlier[name].known_as.get(now)):
            model = type(live[name])  # model_copy would keep the cached fingerprint
            fields = {field: getattr(live[name], field) for field in model.model_fields}
            fields["known_as"] = {now: then}
            known[name] = model(**fields)
    return known


def resolve(
    data: Any,
    root: SourceLocation,
    swapped: Collection[Path] = (),
    private: Collection[Path] = (),
    earlier: Experiment | None = None,
    *,
    leaves_keys: bool = False,
) -> Experiment:
    """Turn `data`, which the file at `root` holds or would hold, into an Experiment.

    `private` names more files to keep from the agent.
    """
    spec, sources, prompt_specs = open_experiment(data, root, earlier, leaves_keys=leaves_keys)
    sources.private.update(private)
    cells = cells_of(spec, root)
    runs = len(cells) * len(prompt_specs) * spec.samples
    if runs > MAX_RUNS:
        raise (root / "samples").error(f"{runs:,} runs are over the limit of {MAX_RUNS:,}. Lower `samples`.")

    # The scoring and the variants come first, so that hidden tests and the variants' files stay out of workspaces.
    scoring = resolve_scoring(spec, prompt_specs, root, sources)
    resolver = VariantResolver(spec, root, sources)
    builders = {name: resolver.builder_for(cell) for name, cell in cells.items()}
    if any(builder.project_config for builder in builders.values()):  # that variant needs the workspace's own
        sources.configuration = {path for path in sources.configuration if path.name != "CLAUDE.md"}
    prompts, workspaces = resolve_prompts(prompt_specs, spec, root, sources)
    trees = _start_trees(prompts.values(), workspaces)

    if spec.agent.kind != "harbor":  # Harbor can remove nothing, and has its own message for that
        _refuse_unmatched_removals(builders.values(), prompt_specs, workspaces.values(), trees.values())
    set_project_instructions(builders.values(), trees.values())
    variants = {}
    for name, builder in builders.items():
        variants[name] = assemble(name, cells[name], builder, spec, root, sources, trees.values())
    for name, variant in variants.items():  # only now are all the unfollowed links known
        variants[name] = _with_note_on_links(sources.earlier.continued(variant), sources.unfollowed)

    _refuse_swapped(swapped, sources.paths)
    check_prompts(variants, prompts, prompt_specs, spec, root)
    starts = {name: trees[prompt.start] for name, prompt in prompts.items() if prompt.workspace or prompt.files}
    _refuse_clashing_paths(variants, prompts, starts, root)
    return Experiment(
        name=name_of(spec, root.file),
        description=spec.description,
        source=str(root.file),
        samples=spec.samples,
        seed=spec.seed,
        isolation=spec.isolation,
        stopping=spec.stopping,
        variants=variants,
        prompts=prompts,
        workspaces=workspaces,
        env=spec.env,
        scoring=scoring,
        pacing=spend_limits_of(spec),
        secrets=sources.concealer.found,
        private_paths=sorted(map(str, sources.private)),
        contents=sources.contents,
    )


def _start_trees(prompts: Collection[Prompt], workspaces: dict[str, Workspace]) -> dict[str, Tree]:
    """Lay out each distinct set of files that a prompt starts from, by `Prompt.start`."""
    trees = {}
    for prompt in prompts:
        if prompt.start not in trees:
            files = workspaces[prompt.workspace].files if prompt.workspace else {}
            trees[prompt.start] = overlaid(files, prompt.files)
    return trees


def _refuse_swapped(swapped: Collection[Path], read: Collection[Path]) -> None:
    for path in swapped:
        if any(map(path.is_relative_to, read)):
            raise InputError(f"{short_path(path)} is swapped by a running batch. Wait for it, or stop it with Ctrl+C.")


def name_of(spec: ExperimentSpec, file: Path) -> str:
    return spec.name or default_name(file)


def _with_note_on_links(variant: Variant, links: Collection[Path]) -> Variant:
    if not links:
        return variant
    names = listing(sorted(map(short_path, links)))
    note = f"runs lack {names}: a link to keys, or out of the project, isn't followed. Name its target under `files`"
    return variant.changed(notes=[*variant.notes, note])


def spend_limits_of(spec: ExperimentSpec) -> SpendLimits:
    return SpendLimits(**{key: getattr(spec, key) for key in SpendLimits.model_fields})


def read_experiment(path: Path | str) -> tuple[Any, SourceLocation]:
    return read_document(experiment_file(path))


def open_experiment(
    data: Any, root: SourceLocation, earlier: Experiment | None, *, leaves_keys: bool = False
) -> tuple[ExperimentSpec, Sources, PromptSpecs]:
    spec = validate(ExperimentSpec, data, root)
    sources = Sources(root.file, EarlierBatch(earlier, root.file), leaves_keys)
    return spec, sources, read_prompts(spec, root, sources)


def _refuse_clashing_paths(
    variants: dict[str, Variant], prompts: dict[str, Prompt], starts: dict[str, Tree], root: SourceLocation
) -> None:
    """Refuse to add a file under a path that is a file or a link, and not a folder."""
    for name, files in starts.items():
        for variant in variants.values():
            added = {**prompts[name].files, **variant.workspace}
            for path, file in added.items():
                if file is None:
                    continue
                for parent in map(str, Path(path).parents):
                    if added.get(parent, files.get(parent)):
                        raise (root / "variants" / variant.name).error(
                            f"{path} would lie under {parent}, a file or link in the prompt {name!r}. Move one."
                        )


def _refuse_unmatched_removals(
    builders: Collection[VariantBuilder],
    prompts: PromptSpecs,
    workspaces: Collection[Workspace],
    starts: Collection[Tree],
) -> None:
    """Refuse to remove a file that no workspace has. With a typo, the variant would pass for having no effect."""
    removals = {path: location for builder in builders for path, location in builder.removals.items()}
    for prompt, location in prompts.values():
        gone = [name for name, source in prompt.files.items() if source is None]
        removals |= {inside_workspace(name): location / "files" / name for name in gone}
    if not removals:
        return
    paths = {path for tree in starts for path in tree}
    paths |= {path for workspace in workspaces for path in workspace.files}
    live_folders = [workspace.origin for workspace in workspaces if not workspace.is_revision]
    for path, location in removals.items():
        is_withheld = any(os.path.lexists(f"{folder}/{path}") for folder in live_folders)
        if not is_withheld and not any(is_under(name, path) for name in paths):
            close = nearest(path, paths, cutoff=0.8)
            fix = f"Did you mean {close!r}?" if close else "Check the path, which takes no patterns."
            raise location.error(f"no workspace has {path}, so removing it changes nothing. {fix}")
