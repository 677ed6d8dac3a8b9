"""The ordered list of runs that a batch means to make."""

import random
from collections.abc import Iterable, Iterator, Sequence
from functools import lru_cache
from typing import NamedTuple

from bench.experiment.files import fingerprint
from bench.experiment.model import PRUNED, WHOLE, Experiment, Variant
from bench.words import slug

_slug = lru_cache(slug)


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
    slots = {slot.key: slot for slot in (_ablation(experiment) if experiment.ablation else _matrix(experiment))}
    for key in experiment.ablation.given_up if experiment.ablation else ():
        slots.pop(key, None)
    return list(({slot.key: slot for slot in earlier if slot.key in slots} | slots).values())


def _slot(experiment: Experiment, variant: Variant, prompt: str, sample: int) -> Slot:
    parts = variant.name, prompt, variant.fingerprint, experiment.prompts[prompt].fingerprint, experiment.isolation
    return Slot(f"{_slug(variant.name)}--{_slug(prompt)}--{sample}--{fingerprint(*parts)[:12]}", *parts[:2], sample)


def _prompt_order(experiment: Experiment, rng: random.Random) -> list[str]:
    """Shuffle the units, and keep the prompts of a cluster together."""
    units = sorted(map(sorted, experiment.scoring.units(experiment.prompts)))
    return [prompt for unit in rng.sample(units, len(units)) for prompt in unit]


def _matrix(experiment: Experiment, variants: Sequence[Variant] = (), samples: int = 0) -> Iterator[Slot]:
    rng, variants = random.Random(experiment.seed), variants or list(experiment.variants.values())
    for prompt in _prompt_order(experiment, rng):
        for sample in range(1, (samples or experiment.samples) + 1):
            yield from (_slot(experiment, variant, prompt, sample) for variant in rng.sample(variants, len(variants)))


def _ablation(experiment: Experiment) -> Iterator[Slot]:
    assert experiment.ablation
    rows, confirmation = experiment.ablation.rows, experiment.ablation.confirmation
    order = _prompt_order(experiment, random.Random(experiment.seed))
    rank = {prompt: number for number, prompt in enumerate(order)}
    screening = [_slot(experiment, experiment.variant(name), row.prompt, 1) for name, row in rows.items() if row.prompt]
    yield from sorted(screening, key=lambda slot: rank[slot.prompt])
    if confirmation:
        yield from _matrix(experiment, [experiment.variant(WHOLE), experiment.variant(PRUNED)], confirmation.samples)
