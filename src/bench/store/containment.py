"""Refusing a batch that leads out of its folder, since one may come from anyone."""

import os
import re
from collections.abc import Iterable
from pathlib import Path

from bench.errors import Damaged
from bench.experiment.model import Experiment
from bench.experiment.schedule import PlannedRun
from bench.store.records import Run
from bench.text import short_path

LEADS_OUT = re.compile(r"^/|(?:^|/)\.\.(?:/|$)|\0")


def refuse_links(folder: Path) -> None:
    """Raise Damaged if reading or appending to one of a batch's files would reach another."""
    with os.scandir(folder) as entries:
        for entry in entries:
            if not entry.is_file(follow_symlinks=False) and not entry.is_dir(follow_symlinks=False):
                raise Damaged(f"{short_path(entry.path)} is a link or a device, which no batch has. Remove it.")


def inputs_lead_out(experiment: Experiment, plan: list[PlannedRun]) -> bool:
    swapped = [variant.elsewhere for variant in experiment.variants.values()]  # these are absolute by design
    trees = (tree for tree in experiment.trees() if not any(tree is other for other in swapped))
    return any("/" in run.key for run in plan) or any(map(_leads_out, trees))


def run_leads_out(run: Run) -> bool:
    statuses = run.rebuild.statuses if run.rebuild else {}
    linked = (status.same_as for status in statuses.values() if status.same_as)
    return _leads_out([*(run.changes or ()), *statuses, *linked])


def _leads_out(paths: Iterable[str]) -> bool:
    return any(map(LEADS_OUT.search, paths))
