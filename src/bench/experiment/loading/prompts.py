"""An experiment's prompts: finding them all, and freezing their files and workspaces."""

import os
import re
from pathlib import Path
from typing import Any

from bench.content.files import fingerprint, is_under
from bench.content.yaml_reader import SourceLocation, validate
from bench.experiment.loading import harbor_tasks, prompt_files
from bench.experiment.loading.sources import Sources
from bench.experiment.loading.workspace_at_revision import Revisions
from bench.experiment.model import Dependencies, Prompt, Solution, Workspace
from bench.experiment.schema.experiment import (
    CheckSpec,
    DatasetSpec,
    ExperimentSpec,
    PromptSpec,
    SolutionSpec,
    WorkspaceSpec,
)
from bench.experiment.secrets.placeholders import checked_env

PromptSpecs = dict[str, tuple[PromptSpec, SourceLocation]]
FILE_NAME = re.compile(r"\S+\.(jsonl|ndjson|json|ya?ml|csv|tsv)", re.IGNORECASE)


def read_prompts(spec: ExperimentSpec, root: SourceLocation, sources: Sources) -> PromptSpecs:
    """Read and validate every prompt. Returns each with its location, by id."""
    is_harbor = spec.agent.kind == "harbor"
    prompts: PromptSpecs = {}
    for entry, location in _all_entries(spec, root / "prompts", sources):
        if is_harbor and isinstance(entry, dict) and isinstance(entry.get("task"), str):
            task = sources.existing(entry["task"], location / "task")
            with location.locate_errors():
                entry = {"id": task.name} | entry | {"input": harbor_tasks.instructions_of(task)}
        prompt = validate(PromptSpec, entry, location)
        if prompt.task and not is_harbor:
            raise (location / "task").error("only Harbor runs a `task`. Set the agent's `kind: harbor`, or remove it.")
        # Unlike a position, an id made from the text survives inserting a prompt above it.
        name = prompt.id or f"p-{fingerprint(prompt.input, prompt.workspace and prompt.workspace.path)[:6]}"
        if spec.workspace and not prompt.workspace:
            _require_folder(spec.workspace, root / "workspace", sources)
            prompt.workspace = spec.workspace.model_copy(update={"path": str(root.path(spec.workspace.path))})
        if name in prompts:
            what = f"the id {name!r}" if prompt.id else "this prompt"
            raise location.error(f"{what} also appears at {prompts[name][1]}. Give each prompt its own id.")
        prompts[name] = prompt, location
    if not prompts:
        raise (root / "prompts").error("the file holds no prompts. Add at least one.")
    return prompts


def _all_entries(
    spec: ExperimentSpec, prompts_location: SourceLocation, sources: Sources
) -> list[tuple[Any, SourceLocation]]:
    """List the prompts as they are written, with each file, folder and data set replaced by its prompts."""
    is_list = isinstance(spec.prompts, list)
    is_harbor = spec.agent.kind == "harbor"
    written = spec.prompts if isinstance(spec.prompts, list) else [spec.prompts]
    entries: list[tuple[Any, SourceLocation]] = []
    for index, entry in enumerate(written):
        location = prompts_location / index if is_list else prompts_location
        if isinstance(entry, DatasetSpec) or (isinstance(entry, dict) and "dataset" in entry):
            named = validate(DatasetSpec, entry, location)
            registry = sources.existing(named.registry, location / "registry") if named.registry else None
            folder = harbor_tasks.downloaded(named.dataset, registry, spec.agent.command, location)
            entries += harbor_tasks.entries_in(folder, location)
        elif isinstance(entry, str) and (not is_list or is_harbor or _names_a_file(entry, location)):
            path = sources.existing(entry, location)
            sources.private.add(path)
            if is_harbor and path.is_dir():
                entries += harbor_tasks.entries_in(path, location)
            else:
                entries += prompt_files.entries_in(path, location)
        else:
            entries.append((entry, location))
    return entries


def _require_folder(workspace: WorkspaceSpec, location: SourceLocation, sources: Sources) -> Path:
    return location.path(workspace.path) if workspace.revision else sources.existing(workspace.path, location)


def _names_a_file(entry: str, location: SourceLocation) -> bool:
    return bool(FILE_NAME.fullmatch(entry)) or ("." in entry and os.path.isfile(location.path(entry)))  # noqa: PTH113


def resolve_prompts(
    specs: PromptSpecs, experiment: ExperimentSpec, root: SourceLocation, sources: Sources
) -> tuple[dict[str, Prompt], dict[str, Workspace]]:
    """Freeze the prompts, and return them with their workspaces."""
    prompts = {}
    workspaces = Workspaces(sources)
    shared_setup = _setup(experiment.setup, root, None, sources)
    # Read the solutions first, so that they stay out of the workspaces.
    solutions = {}
    for name, (spec, location) in specs.items():
        if spec.solution:
            solutions[name] = _solution(name, spec.solution, spec.checks, location / "solution", sources)
    for name, (spec, location) in specs.items():
        prompts[name] = Prompt(
            id=name,
            turns=spec.input,
            workspace=workspaces.read(spec.workspace, location / "workspace") if spec.workspace else None,
            files=sources.overlay(spec.files, location / "files"),
            dependencies=_dependencies(spec, location / "dependencies", workspaces),
            setup=[*shared_setup, *_setup(spec.setup, location, name, sources)],
            env=checked_env(experiment.env, root / "env") | checked_env(spec.env, location / "env"),
            limits=experiment.limits.model_copy(update=spec.limits.given()),
            metadata=spec.metadata,
            solution=solutions.get(name),
            task=harbor_tasks.read_task(location.path(spec.task), sources) if spec.task else None,
        )
    sources.private.update(workspaces.originals)  # they may hold answers that a copy lacks, such as later commits
    return prompts, workspaces.by_key


class Workspaces:
    """The workspaces that an experiment's prompts name. Each is read once."""

    def __init__(self, sources: Sources) -> None:
        self.sources = sources
        self.by_key: dict[str, Workspace] = {}
        self._keys: dict[tuple[Path, str | None], str] = {}  # by folder and revision
        self._revisions = Revisions(sources)

    @property
    def originals(self) -> list[Path]:
        return [*(folder for folder, _ in self._keys), *self._revisions.repositories]

    def read(self, spec: WorkspaceSpec, location: SourceLocation) -> str:
        """Freeze a workspace, and return its key."""
        folder = _require_folder(spec, location, self.sources)
        if (folder, spec.revision) not in self._keys:
            with location.locate_errors():
                workspace = _workspace(folder, spec.revision, self.sources, self._revisions)
            key = fingerprint(workspace.files, workspace.is_repository)
            self._keys[folder, spec.revision] = key
            self.by_key[key] = workspace
        return self._keys[folder, spec.revision]


def _dependencies(prompt: PromptSpec, location: SourceLocation, workspaces: Workspaces) -> Dependencies | None:
    spec = prompt.dependencies
    if spec is None:
        return None
    if prompt.workspace is None:
        raise location.error("dependencies are installed for a `workspace`. Add one, or use `setup`.")
    installed_on = prompt.workspace.model_copy(update={"revision": spec.revision or prompt.workspace.revision})
    # Prompts share an installation only if their commands are equal, so a key in one is named after the key itself.
    concealer = workspaces.sources.concealer
    setup = concealer.command(spec.setup, location / "setup", lambda key: ("dependencies", fingerprint(key)[:3]))
    return Dependencies(setup=setup, workspace=workspaces.read(installed_on, location))


def _setup(command: str | None, location: SourceLocation, prompt: str | None, sources: Sources) -> list[str]:
    """Conceal a setup command's keys, under names that survive inserting a prompt above it."""
    return [sources.concealer.command(command, location / "setup", lambda _: ("setup", prompt))] if command else []


def _solution(
    name: str, spec: SolutionSpec, checks: list[CheckSpec], location: SourceLocation, sources: Sources
) -> Solution:
    if not any(check.needs_workspace for check in checks):
        raise location.error("a solution proves the checks on files, and this prompt has none. Add a `command` check.")
    sources.hide_answers(spec.files.values(), location)
    files = sources.overlay(spec.files, location / "files")
    patches = sources.patches(spec.patch, location / "patch")
    command = None
    if spec.command:
        command = sources.concealer.command(spec.command, location / "command", lambda _: ("solution", name))
    return Solution(files=files, patches=patches, command=command)


def _workspace(folder: Path, revision: str | None, sources: Sources, revisions: Revisions) -> Workspace:
    files = revisions.folder(folder, revision) if revision else sources.workspace(folder)
    answers = [str(path.relative_to(folder)) for path in sorted(sources.answers) if folder in path.parents]
    return Workspace(
        files=files,
        is_repository=bool(revision) or (folder / ".git").exists(),
        withheld=[path for path in answers if not any(is_under(name, path) for name in files)],
        origin=str(folder),
        is_revision=bool(revision),
    )
