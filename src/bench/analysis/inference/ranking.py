"""The variants in order of impact, and their groups."""

from collections import defaultdict
from dataclasses import replace

import numpy as np

from bench.analysis.inference.contrast import Contrast
from bench.analysis.inference.family import compare_family
from bench.analysis.inference.sensitivity import Exclusions
from bench.analysis.scores.arrays import ScoreArrays
from bench.analysis.summary.experiment import Comparison, Group, Spread, Summary


def add_ranking(summary: Summary, arrays: ScoreArrays, exclusions: Exclusions) -> None:
    for metric in summary.metrics:
        values = arrays[metric].of(summary.baseline).values
        if len(values):
            summary.baseline_spread[metric] = Spread(
                runs=len(values),
                mean=values.mean(),
                sd=values.std(ddof=1) if len(values) > 1 else None,
                median=float(np.median(values)),
                min=values.min(),
                max=values.max(),
            )

    def impact(comparison: Comparison) -> float:
        difference = comparison.difference or 0
        harm = arrays.metric_goals.harm(comparison, difference)
        return abs(difference) if harm is None else -harm

    compared = [c for c in summary.comparisons if c.metric == summary.primary and c.prompts]
    summary.ranking = [c.variant for c in sorted(compared, key=impact, reverse=True)]
    members: dict[str, list[Comparison]] = defaultdict(list)
    group_of = {variant.name: variant.group for variant in summary.variants}
    for comparison in compared:
        group = group_of[comparison.variant]
        if group:
            members[group].append(comparison)
    summary.groups = _groups(summary, members, arrays, exclusions)


def _groups(
    summary: Summary, members: dict[str, list[Comparison]], arrays: ScoreArrays, exclusions: Exclusions
) -> list[Group]:
    """Compare the mean of each group's variants with the baseline, prompt by prompt."""
    contrasts = [
        Contrast.between(name, arrays[some[0].metric], [summary.baseline], [one.variant for one in some])
        for name, some in members.items()
    ]
    if summary.stopping:  # no look was about a group
        contrasts = [replace(one, adjust=lambda found: found.untested("descriptive")) for one in contrasts]
    return [
        Group(
            **dict(comparison) | {"exploratory": bool(summary.exploratory)},
            variants=[one.variant for one in some],
            significant_variants=[one.variant for one in some if one.significant and not one.is_aa],
        )
        for comparison, some in zip(
            compare_family(contrasts, arrays.metric_goals, exclusions), members.values(), strict=True
        )
    ]
