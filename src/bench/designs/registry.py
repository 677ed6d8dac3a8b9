"""Choosing an experiment's design, and the steps that are the same for every design."""

import pkgutil
from collections import Counter

from bench.designs.protocol import Design, Stage
from bench.experiment.model import Experiment
from bench.experiment.schedule import PlannedRun, in_earlier_order
from bench.store.batch import Batch

# Each is imported on first use, since all but the fixed design load pandas.
DESIGNS = {
    "fixed": "bench.designs.fixed:FixedDesign",
    "sequential": "bench.designs.sequential:SequentialDesign",
    "ablation": "bench.designs.ablation.design:AblationDesign",
}
INVOCATIONS_TO_GIVE_UP = 2


def design_of(experiment: Experiment) -> Design:
    design: Design = pkgutil.resolve_name(DESIGNS[experiment.design])()
    return design


def plan_for(experiment: Experiment, batch: Batch | None) -> list[PlannedRun]:
    """List the experiment's runs. Those that the batch has planned already keep their places."""
    return in_earlier_order(design_of(experiment).plan(experiment), batch.full_plan if batch else ())


def advance(batch: Batch) -> Stage | None:
    """Take the design's next decision, once each run that is due has finished or has failed in two invocations."""
    design = design_of(batch.experiment)
    if not design.is_staged:
        return None
    failures = Counter(attempt.key for attempt in batch.attempts() if attempt.kind == "run" and attempt.gave_up)
    due = design.due(batch)
    finished = batch.finished_keys()
    missing = [run.key for run in due if run.key not in finished]
    may_still_finish = any(failures[key] < INVOCATIONS_TO_GIVE_UP for key in missing)
    if may_still_finish or 2 * len(missing) > len(due):
        return None
    return design.advance(batch, missing)
