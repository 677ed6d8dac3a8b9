"""Telling the user's own batches from someone else's, whose code must not run when they are only read."""

import os
from pathlib import Path

from bench.experiment.model import Experiment, Variant
from bench.store.batch import Batch
from bench.store.source_file import project_of


def file_of(batch: Batch) -> Path | None:
    """Find the batch's experiment file. One among the results came with a batch, and doesn't count."""
    file = Path(batch.header.source)
    if not os.path.isfile(file):  # noqa: PTH113  (never raises)
        return None
    return None if file.resolve().is_relative_to(batch.folder.parent.resolve()) else file


def own_file_of(batch: Batch) -> Path | None:
    """Find the batch's experiment file, if the user named it or it belongs to the current project."""
    file = file_of(batch)
    if file is None or batch.is_asked_for_by_file:
        return file
    here = Path.cwd().resolve()
    project = project_of(batch.folder).resolve()
    is_file_here = file.is_relative_to(Path.cwd()) or file.resolve().is_relative_to(here)
    if batch.is_at_home:  # it was run from a folder above or below this one, or on a file from elsewhere
        return file if is_file_here or project.is_relative_to(here) else None
    return file if is_file_here and project == here else None


def checks_run_only_what_is_in(frozen: Experiment, live: Experiment) -> bool:
    """Whether making the frozen experiment's checks would run nothing that the user's own file doesn't have."""
    for name, variant in frozen.variants.items():
        if name not in live.variants or _preparation(variant) != _preparation(live.variants[name]):
            return False
    for name, prompt in frozen.prompts.items():
        own = live.prompts.get(name)
        if own is None or (prompt.commands, prompt.env) != (own.commands, own.env):
            return False
        if frozen.start_files(prompt) != live.start_files(own):
            return False
        if prompt.dependencies:  # its key is only what the batch claims
            key = prompt.dependencies.workspace
            if frozen.workspaces[key].files != live.workspaces[key].files:
                return False
        own_checks = {check.fingerprint for check in live.scoring.checks.get(name, ())}
        if any(check.fingerprint not in own_checks for check in frozen.scoring.checks.get(name, ())):
            return False
    has_own_secrets = all(live.secrets.get(name, source) == source for name, source in frozen.secrets.items())
    return has_own_secrets and frozen.env == live.env and frozen.ablation is None


def _preparation(variant: Variant) -> object:
    return variant.workspace_fingerprint, variant.env, variant.agent.sandbox, variant.elsewhere
