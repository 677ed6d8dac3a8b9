"""The variants in order of impact, and their groups."""

from collections import defaultdict
from collections.abc import Iterator

import numpy as np

from bench.analysis.columns import Columns
from bench.analysis.doubts import Doubts
from bench.analysis.slices import between
from bench.analysis.summary import Comparison, Group, Spread, Summary
from bench.stats.verdict import decide


def add_ranking(summary: Summary, columns: Columns, doubts: Doubts) -> None:
    for metric in summary.metrics:
        if len(values := columns.of(summary.baseline, metric).values):
            summary.baseline_spread[metric] = Spread(
                runs=len(values),
                mean=values.mean(),
                sd=values.std(ddof=1) if len(values) > 1 else None,
                median=float(np.median(values)),
                min=values.min(),
                max=values.max(),
            )

    def impact(comparison: Comparison) -> float:
        harm = columns.aims.harm(comparison, difference := comparison.difference or 0)
        return abs(difference) if harm is None else -harm

    compared = [c for c in summary.comparisons if c.metric == summary.primary and c.prompts]
    summary.ranking = [c.variant for c in sorted(compared, key=impact, reverse=True)]
    members: dict[str, list[Comparison]] = defaultdict(list)
    group_of = {variant.name: variant.group for variant in summary.variants}
    for comparison in compared:
        if group := group_of[comparison.variant]:
            members[group].append(comparison)
    summary.groups = list(_groups(summary, members, columns, Doubts()))
    without_doubted = _groups(summary, members, columns, doubts) if doubts else summary.groups
    for found, without in zip(summary.groups, without_doubted, strict=True):
        doubts.weigh(found, without, [summary.baseline, *found.variants], columns.aims)


def _groups(
    summary: Summary, members: dict[str, list[Comparison]], columns: Columns, doubts: Doubts
) -> Iterator[Group]:
    """Each is the mean of its variants less the baseline, prompt by prompt."""
    metric, baseline, estimates = summary.primary or "", summary.baseline, []
    for some in members.values():
        names = [comparison.variant for comparison in some]
        found = between(columns, metric, [baseline], names, doubts.prompts(metric, [baseline, *names]))
        estimates.append(found.untested("descriptive") if summary.stopping else found)  # no look was about a group
    findings = decide([(found, columns.aims.margins.get(metric)) for found in estimates])
    for (name, some), found, finding in zip(members.items(), estimates, findings, strict=True):
        yield Group.of(
            found,
            finding,
            variant=name,
            metric=metric,
            exploratory=bool(summary.exploratory),
            variants=[comparison.variant for comparison in some],
            significant_variants=[c.variant for c in some if c.significant and not c.is_aa],
        )
