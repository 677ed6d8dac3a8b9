"""The baseline's spread, the ranking and the groups, as tables."""

from collections.abc import Iterator

from bench.analysis.summary import Summary
from bench.reporting import grids
from bench.reporting.grids import Exhibit
from bench.words import number


def exhibits(summary: Summary) -> Iterator[Exhibit]:
    is_ranked = len(summary.ranking) > 1 or bool(summary.groups)
    if is_ranked:
        yield ranking(summary)
    if summary.groups:
        yield groups(summary)
    if summary.baseline_spread:
        yield baseline(summary)


def ranking(summary: Summary) -> Exhibit:
    about, variants = summary.metrics[summary.primary or ""], {variant.name: variant for variant in summary.variants}
    labels = ["rank", "variant", *["group"] * bool(summary.groups)]
    rows = [
        [
            str(rank),
            c.variant + " (ran far apart)" * bool(variants[c.variant].far_apart),
            *[variants[c.variant].group or ""] * bool(summary.groups),
            *grids.finding(c),
        ]
        for rank, c in enumerate(summary.ranked, 1)
    ]
    caption = (
        f"By the {'gain' if about.goal else 'size of the change'} in {about.label}. Each is tested against "
        f"{summary.baseline}, not against its neighbours, so where intervals overlap the order may be chance."
    )
    return Exhibit("ranking", "Ranking", [[*labels, *grids.FINDING], *rows], len(labels), caption)


def groups(summary: Summary) -> Exhibit:
    rows = [
        [one.variant, f"{len(one.significant_variants)} of {len(one.variants)}", *grids.finding(one)]
        for one in summary.groups
    ]
    caption = "The mean effect of a group's variants, each made alone. These share one correction of their own."
    return Exhibit("groups", "Groups", [["group", "significant", *grids.FINDING], *rows], 2, caption)


def baseline(summary: Summary) -> Exhibit:
    rows = [
        [summary.metrics[metric].label, f"{one.runs:,}", *map(number, (one.mean, one.sd, one.median, one.min, one.max))]
        for metric in grids.shown_metrics(summary)
        if (one := summary.baseline_spread.get(metric))
    ]
    header = ["metric", "runs", "mean", "deviation", "median", "lowest", "highest"]
    is_alone = not any(c.prompts for c in summary.comparisons)
    caption = f"Over all the runs of {summary.baseline}."
    return Exhibit("baseline", "The baseline", [header, *rows], 1, caption, is_minor=not (is_alone or summary.groups))
