"""The ordered list of runs that a batch means to make."""

import random
from collections.abc import Iterable, Sequence
from functools import lru_cache
from typing import NamedTuple

from bench.content.files import fingerprint
from bench.experiment.model import Experiment, Variant
from bench.text import slug

_slug = lru_cache(slug)


class PlannedRun(NamedTuple):
    """One planned run. Its key names its file, and changes with anything that could change the run."""

    key: str
    variant: str
    prompt: str
    sample: int


def planned_run(experiment: Experiment, variant: Variant, prompt: str, sample: int) -> PlannedRun:
    inputs = variant.name, prompt, variant.fingerprint, experiment.prompts[prompt].fingerprint, experiment.isolation
    key = f"{_slug(variant.name)}--{_slug(prompt)}--{sample}--{fingerprint(*inputs)[:12]}"
    return PlannedRun(key, variant.name, prompt, sample)


def prompt_order(experiment: Experiment, rng: random.Random) -> list[str]:
    """Shuffle the prompts, but keep those of a cluster together."""
    units = sorted(map(sorted, experiment.scoring.units(experiment.prompts)))
    return [prompt for unit in rng.sample(units, len(units)) for prompt in unit]


def matrix(experiment: Experiment, variants: Sequence[Variant] = (), samples: int = 0) -> list[PlannedRun]:
    """Plan every variant on every prompt. The variants and samples are by default the experiment's.

    The runs go prompt by prompt, with the variants shuffled within each. So a stop at any point leaves whole pairs.
    """
    rng = random.Random(experiment.seed)
    variants = variants or list(experiment.variants.values())
    return [
        planned_run(experiment, variant, prompt, sample)
        for prompt in prompt_order(experiment, rng)
        for sample in range(1, (samples or experiment.samples) + 1)
        for variant in rng.sample(variants, len(variants))
    ]


def in_earlier_order(runs: Iterable[PlannedRun], earlier: Iterable[PlannedRun]) -> list[PlannedRun]:
    """Put the runs that an earlier plan held first, in the order that they had there."""
    by_key = {run.key: run for run in runs}
    kept = {run.key: run for run in earlier if run.key in by_key}
    return list((kept | by_key).values())
