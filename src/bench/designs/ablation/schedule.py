"""The runs of an ablation: first the screening, and then any confirmation."""

import random

from bench.experiment.model import PRUNED, WHOLE, Experiment
from bench.experiment.schedule import PlannedRun, matrix, planned_run, prompt_order


def every_run(experiment: Experiment) -> list[PlannedRun]:
    """List the planned runs, including those that were given up."""
    ablation = experiment.ablation
    assert ablation
    order = prompt_order(experiment, random.Random(experiment.seed))
    rank = {prompt: number for number, prompt in enumerate(order)}
    runs = [
        planned_run(experiment, experiment.variant(name), row.prompt, 1)
        for name, row in ablation.rows.items()
        if row.prompt
    ]
    runs.sort(key=lambda run: rank[run.prompt])
    if ablation.confirmation:
        files = [experiment.variant(WHOLE), experiment.variant(PRUNED)]
        runs += matrix(experiment, files, ablation.confirmation.samples)
    return runs
