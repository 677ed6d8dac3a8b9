"""The blind pairs that a user ranks."""

import random
from collections import defaultdict
from collections.abc import Iterable, Mapping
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
        """Name the pair in a way that hides the variants, and that no spreadsheet takes for a number."""
        return f"pair-{fingerprint(sorted((self.first.id, self.second.id)))[:10]}"


def blind_pairs(judgement_index: JudgementIndex) -> list[Pair]:
    """Pair each run with the baseline's, on random sides. Every prompt comes once before any comes twice.

    The judge's scores play no part in the order: pairs that it found easy would flatter it.
    """
    by_prompt: dict[str, list[Pair]] = defaultdict(list)
    for run in judgement_index.entries.values():
        baseline_run = judgement_index.entries.get((judgement_index.baseline, run.prompt, run.sample))
        if baseline_run and baseline_run is not run:
            rng = random.Random(fingerprint(sorted((run.id, baseline_run.id))))
            first, second = rng.sample(sorted([run, baseline_run]), 2)
            by_prompt[run.prompt].append(Pair(first, second, axes_of(judgement_index, run.prompt)))
    ordered = []
    for one_of_each_prompt in zip_longest(*map(_by_id, by_prompt.values())):
        ordered += _by_id(filter(None, one_of_each_prompt))
    return ordered


def _by_id(pairs: Iterable[Pair]) -> list[Pair]:
    return sorted(pairs, key=lambda pair: pair.id)


def is_current(label: Label, axes: Mapping[str, str]) -> bool:
    """Say whether a label answers its question as that is now worded."""
    return label.wording in (None, fingerprint(axes.get(label.axis)))


def axes_of(judgement_index: JudgementIndex, prompt: str) -> dict[str, str]:
    """Return the axes on which a user can rank a prompt's runs, each with its description."""
    rubric = judgement_index.scoring.rubrics.get(prompt, NO_RUBRIC)
    overall = {OVERALL: OVERALL_QUALITY} if rubric.has_total or rubric.criteria or rubric.expected else {}
    dimensions = {name: dimension.description for name, dimension in rubric.dimensions.items()}
    return overall | judgement_index.judge.pairwise | dimensions | judgement_index.judge.axes
