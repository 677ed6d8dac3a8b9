"""The baseline's spread, the ranking and the groups, as tables."""

from collections.abc import Iterator

from bench.analysis.summary.experiment import Summary
from bench.reporting.sections import tables
from bench.reporting.sections.tables import TableSection
from bench.text import number, tagged


def optional_sections(summary: Summary) -> Iterator[TableSection]:
    is_ranked = len(summary.ranking) > 1 or bool(summary.groups)
    if is_ranked:
        yield ranking(summary)
    if summary.groups:
        yield groups(summary)
    if summary.baseline_spread:
        yield baseline(summary)


def ranking(summary: Summary) -> TableSection:
    about = summary.metrics[summary.primary or ""]
    variants = {variant.name: variant for variant in summary.variants}
    cells = [["rank", "variant", "group", *tables.FINDING]]
    for rank, comparison in enumerate(summary.ranked, 1):
        variant = variants[comparison.variant]
        name = tagged(variant.name, "ran far apart", variant.far_apart)
        cells.append([str(rank), name, variant.group or "", *tables.finding(comparison)])
    if not summary.groups:
        cells = tables.without_column(cells, "group")
    caption = (
        f"By the {'gain' if about.goal else 'size of the change'} in {about.label}. Each is tested against "
        f"{summary.baseline}, not against its neighbours, so where intervals overlap the order may be chance."
    )
    return TableSection("ranking", "Ranking", cells, len(cells[0]) - len(tables.FINDING), caption)


def groups(summary: Summary) -> TableSection:
    rows = [
        [one.variant, f"{len(one.significant_variants)} of {len(one.variants)}", *tables.finding(one)]
        for one in summary.groups
    ]
    caption = "The mean effect of a group's variants, each made alone. These share one correction of their own."
    return TableSection("groups", "Groups", [["group", "significant", *tables.FINDING], *rows], 2, caption)


def baseline(summary: Summary) -> TableSection:
    rows = []
    for metric in tables.shown_metrics(summary):
        spread = summary.baseline_spread.get(metric)
        if spread:
            figures = spread.mean, spread.sd, spread.median, spread.min, spread.max
            rows.append([summary.metrics[metric].label, f"{spread.runs:,}", *map(number, figures)])
    header = ["metric", "runs", "mean", "deviation", "median", "lowest", "highest"]
    is_alone = not any(comparison.prompts for comparison in summary.comparisons)
    caption = f"Over all the runs of {summary.baseline}."
    return TableSection(
        "baseline", "The baseline", [header, *rows], 1, caption, is_minor=not (is_alone or summary.groups)
    )
