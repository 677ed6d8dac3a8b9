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
from bench.experiment.moved_projects import Earlier
from bench.experiment.schema.experiment import ExperimentSpec
from bench.text import listing, nearest, short_path

MAX_RUNS = 1_000_000
Owner = TypeVar("Owner", Variant, Prompt)


def load(path: Path | str, swapped: Collection[Path] = (), earlier: Experiment | None = None) -> Experiment:
    """`swapped` names the files that another batch has replaced for now, which must not be taken for the user's.

    `earlier` is the experiment as its batch froze it. What has only moved since then keeps its fingerprint.
    """
    data, root = read_experiment(path)
    live = resolve(data, root, swapped, earlier=earlier)
    if earlier is None or not _conceals_within_texts(live):
        return live
    # A batch that holds its keys openly has them in its fingerprints too. It goes on, and is frozen without them.
    plain = live if _conceals_within_texts(earlier) else resolve(data, root, swapped, earlier=earlier, leaves_keys=True)
    variants = _known_as(live.variants, plain.variants, earlier.variants)
    return live.model_copy(
        update={"variants": variants, "prompts": _known_as(live.prompts, plain.prompts, earlier.prompts)}
    )


def _conceals_within_texts(experiment: Experiment) -> bool:
    return any(source.around for source in experiment.secrets.values())


def _known_as(live: dict[str, Owner], plain: dict[str, Owner], earlier: dict[str, Owner]) -> dict[str, Owner]:
    """Give each variant or prompt its earlier fingerprint, if only concealing has changed that."""
    known = dict(live)
    for name in live.keys() & earlier.keys():
        now, then = live[name].fingerprint, earlier[name].fingerprint
        if now != then and then in (plain[name].fingerprint, earlier[name].known_as.get(now)):
            fields = {field: getattr(live[name], field) for field in type(live[name]).model_fields}
            known[name] = type(live[name])(**fields | {"known_as": {now: then}})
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
    """`data` is what the file at `root` holds, or would hold. `private` names more files to keep from the agent."""
    spec, sources, prompt_specs = open_experiment(data, root, earlier, leaves_keys=leaves_keys)
    sources.private.update(private)
    if (runs := len(cells_of(spec, root)) * len(prompt_specs) * spec.samples) > MAX_RUNS:
        raise (root / "samples").error(f"{runs:,} runs are over the limit of {MAX_RUNS:,}. Lower `samples`.")
    scoring = resolve_scoring(spec, prompt_specs, root, sources)  # first, so that hidden tests stay out of workspaces
    resolver, cells = VariantResolver(spec, root, sources), cells_of(spec, root)
    drafts = {name: resolver.draft_of(cell) for name, cell in cells.items()}
    if any(draft.project_config for draft in drafts.values()):  # that variant needs the workspace's own
        sources.configuration = {path for path in sources.configuration if path.name != "CLAUDE.md"}
    prompts, workspaces = resolve_prompts(prompt_specs, spec, root, sources)
    trees = {
        prompt.start: overlaid(workspaces[prompt.workspace].files if prompt.workspace else {}, prompt.files)
        for prompt in {prompt.start: prompt for prompt in prompts.values()}.values()
    }
    if spec.agent.kind != "harbor":  # which can remove nothing, and says so
        _refuse_idle_removals(drafts.values(), prompt_specs, workspaces.values(), trees.values())
    set_project_instructions(drafts.values(), trees.values())
    variants = {
        name: assemble(name, cells[name], draft, spec, root, sources, trees.values()) for name, draft in drafts.items()
    }
    variants = {
        name: _with_note_on_links(sources.earlier.continued(variant), sources.unfollowed)
        for name, variant in variants.items()
    }
    for one in (one for one in swapped if any(one.is_relative_to(read) for read in sources.paths)):
        raise InputError(f"{short_path(one)} is swapped by a running batch. Wait for it, or stop it with Ctrl+C.")

    starts = {name: trees[prompt.start] for name, prompt in prompts.items() if prompt.workspace or prompt.files}
    check_prompts(variants, prompts, prompt_specs, spec, root)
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
        pacing=pacing_of(spec),
        secrets=sources.concealer.found,
        private_paths=sorted(map(str, sources.private)),
        contents=sources.contents,
    )


def name_of(spec: ExperimentSpec, file: Path) -> str:
    return spec.name or default_name(file)


def _with_note_on_links(variant: Variant, links: Collection[Path]) -> Variant:
    if not links:
        return variant
    names = listing(sorted(map(short_path, links)))
    note = f"runs lack {names}: a link to keys, or out of the project, isn't followed. Name its target under `files`"
    return variant.changed(notes=[*variant.notes, note])


def pacing_of(spec: ExperimentSpec) -> SpendLimits:
    return SpendLimits(**{key: getattr(spec, key) for key in SpendLimits.model_fields})


def read_experiment(path: Path | str) -> tuple[Any, SourceLocation]:
    return read_document(experiment_file(path))


def open_experiment(
    data: Any, root: SourceLocation, earlier: Experiment | None, *, leaves_keys: bool = False
) -> tuple[ExperimentSpec, Sources, PromptSpecs]:
    spec = validate(ExperimentSpec, data, root)
    sources = Sources(root.file, Earlier(earlier, root.file), leaves_keys)
    return spec, sources, read_prompts(spec, root, sources)


def _refuse_clashing_paths(
    variants: dict[str, Variant], prompts: dict[str, Prompt], starts: dict[str, Tree], root: SourceLocation
) -> None:
    for name, files in starts.items():
        for variant in variants.values():
            added = {**prompts[name].files, **variant.workspace}
            present = files.keys() | added.keys()
            for path in (path for path, file in added.items() if file):
                for parent in (parent for parent in map(str, Path(path).parents) if parent in present):
                    if added.get(parent, files.get(parent)):
                        raise (root / "variants" / variant.name).error(
                            f"{path} would lie under {parent}, a file or link in the prompt {name!r}. Move one."
                        )


def _refuse_idle_removals(
    drafts: Collection[VariantBuilder],
    prompts: PromptSpecs,
    workspaces: Collection[Workspace],
    starts: Collection[Tree],
) -> None:
    """Refuse to remove a file that no workspace has. With a typo, the variant would pass for having no effect."""
    removals = {path: place for draft in drafts for path, place in draft.removals.items()}
    for prompt, place in prompts.values():
        gone = [name for name, source in prompt.files.items() if source is None]
        removals |= {inside_workspace(name): place / "files" / name for name in gone}
    if not removals:
        return
    paths = {path for tree in (*starts, *(one.files for one in workspaces)) for path in tree}
    for path, place in removals.items():
        is_withheld = any(os.path.lexists(f"{one.origin}/{path}") for one in workspaces if not one.is_revision)
        if not is_withheld and not any(is_under(name, path) for name in paths):
            close = nearest(path, paths, cutoff=0.8)
            fix = f"Did you mean {close!r}?" if close else "Check the path, which takes no patterns."
            raise place.error(f"no workspace has {path}, so removing it changes nothing. {fix}")
