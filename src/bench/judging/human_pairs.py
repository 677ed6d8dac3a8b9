"""The blind pairs that a user ranks."""

import random
from collections import defaultdict
from collections.abc import Mapping
from dataclasses import dataclass
from itertools import zip_longest

from bench.content.files import fingerprint
from bench.experiment.builtins import OVERALL, OVERALL_QUALITY
from bench.judging.judgements import JudgementIndex, RunRef
from bench.judging.question_set import NO_RUBRIC
from bench.store.records import Label


@dataclass(frozen=True)
class Pair:
    first: RunRef
    second: RunRef
    axes: dict[str, str]

    @property
    def id(self) -> str:
        """It tells nothing of the variants, and no spreadsheet takes it for a number."""
        return f"pair-{fingerprint(sorted((self.first.id, self.second.id)))[:10]}"


def blind_pairs(judgement_index: JudgementIndex) -> list[Pair]:
    """Each variant against the baseline, on random sides. Every prompt comes once before any comes twice.

    The judge's scores play no part in the order: pairs that it found easy would flatter it.
    """
    by_prompt: dict[str, list[Pair]] = defaultdict(list)
    for entry in judgement_index.entries.values():
        other = judgement_index.entries.get((judgement_index.baseline, entry.prompt, entry.sample))
        if other and other is not entry:
            first, second = random.Random(fingerprint(sorted((entry.id, other.id)))).sample(sorted([entry, other]), 2)
            by_prompt[entry.prompt].append(Pair(first, second, axes_of(judgement_index, entry.prompt)))
    rounds = zip_longest(*(sorted(pairs, key=lambda pair: pair.id) for pairs in by_prompt.values()))
    return [pair for some in rounds for pair in sorted(filter(None, some), key=lambda pair: pair.id)]


def is_current(label: Label, axes: Mapping[str, str]) -> bool:
    """Whether it answers the question as that is now worded."""
    return label.wording in (None, fingerprint(axes.get(label.axis)))


def axes_of(judgement_index: JudgementIndex, prompt: str) -> dict[str, str]:
    rubric = judgement_index.scoring.rubrics.get(prompt, NO_RUBRIC)
    overall = {OVERALL: OVERALL_QUALITY} if rubric.has_total or rubric.criteria or rubric.expected else {}
    dimensions = {name: dimension.description for name, dimension in rubric.dimensions.items()}
    return overall | judgement_index.judge.pairwise | dimensions | judgement_index.judge.axes
