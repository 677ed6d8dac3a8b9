"""The baseline's spread, the ranking and the groups, as tables."""

from collections.abc import Iterator

from bench.analysis.summary.experiment import Summary
from bench.reporting.sections import tables
from bench.reporting.sections.tables import TableSection
from bench.text import number


def optional_sections(summary: Summary) -> Iterator[TableSection]:
    is_ranked = len(summary.ranking) > 1 or bool(summary.groups)
    if is_ranked:
        yield ranking(summary)
    if summary.groups:
        yield groups(summary)
    if summary.baseline_spread:
        yield baseline(summary)


def ranking(summary: Summary) -> TableSection:
    about, variants = summary.metrics[summary.primary or ""], {variant.name: variant for variant in summary.variants}
    labels = ["rank", "variant", *["group"] * bool(summary.groups)]
    rows = [
        [
            str(rank),
            c.variant + " (ran far apart)" * bool(variants[c.variant].far_apart),
            *[variants[c.variant].group or ""] * bool(summary.groups),
            *tables.finding(c),
        ]
        for rank, c in enumerate(summary.ranked, 1)
    ]
    caption = (
        f"By the {'gain' if about.goal else 'size of the change'} in {about.label}. Each is tested against "
        f"{summary.baseline}, not against its neighbours, so where intervals overlap the order may be chance."
    )
    return TableSection("ranking", "Ranking", [[*labels, *tables.FINDING], *rows], len(labels), caption)


def groups(summary: Summary) -> TableSection:
    rows = [
        [one.variant, f"{len(one.significant_variants)} of {len(one.variants)}", *tables.finding(one)]
        for one in summary.groups
    ]
    caption = "The mean effect of a group's variants, each made alone. These share one correction of their own."
    return TableSection("groups", "Groups", [["group", "significant", *tables.FINDING], *rows], 2, caption)


def baseline(summary: Summary) -> TableSection:
    rows = [
        [summary.metrics[metric].label, f"{one.runs:,}", *map(number, (one.mean, one.sd, one.median, one.min, one.max))]
        for metric in tables.shown_metrics(summary)
        if (one := summary.baseline_spread.get(metric))
    ]
    header = ["metric", "runs", "mean", "deviation", "median", "lowest", "highest"]
    is_alone = not any(c.prompts for c in summary.comparisons)
    caption = f"Over all the runs of {summary.baseline}."
    return TableSection(
        "baseline", "The baseline", [header, *rows], 1, caption, is_minor=not (is_alone or summary.groups)
    )
