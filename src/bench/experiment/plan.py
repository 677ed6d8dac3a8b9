"""The ordered list of runs that a batch means to make."""

import random
from collections.abc import Iterable
from typing import NamedTuple

from bench.experiment.files import fingerprint
from bench.experiment.model import Experiment
from bench.words import slug


class Slot(NamedTuple):
    """One planned run. Its key names its file, and changes with anything that could change the run."""

    key: str
    variant: str
    prompt: str
    sample: int


def plan(experiment: Experiment, earlier: Iterable[Slot] = ()) -> list[Slot]:
    """Prompt by prompt in seeded order, variants shuffled within each, so that any stop leaves whole pairs.

    What an earlier plan held keeps its place, ahead of what is new.
    """
    rng = random.Random(experiment.seed)
    variants = [(variant, slug(name)) for name, variant in experiment.variants.items()]
    slots = {}
    for name in rng.sample(sorted(experiment.prompts), len(experiment.prompts)):
        prompt, prompt_slug = experiment.prompts[name], slug(name)
        for sample in range(1, experiment.samples + 1):
            for variant, variant_slug in rng.sample(variants, len(variants)):
                content = fingerprint(variant.name, name, variant.fingerprint, prompt.fingerprint, experiment.isolation)
                key = f"{variant_slug}--{prompt_slug}--{sample}--{content[:12]}"
                slots[key] = Slot(key, variant.name, name, sample)
    return list(({slot.key: slot for slot in earlier if slot.key in slots} | slots).values())
