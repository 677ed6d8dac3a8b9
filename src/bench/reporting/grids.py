"""The two tables of a report as plain cells, for Markdown and the terminal."""

from bench.analysis.summary import Summary
from bench.reporting import sentences
from bench.words import number

Grid = list[list[str]]  # the first row is the header


def shown_metrics(summary: Summary) -> list[str]:
    """The primary metric first. One that is zero throughout shows only if it has a setpoint."""
    targets = summary.setpoints.values if summary.setpoints else {}
    metrics = [name for name in summary.metrics if name in targets or not sentences.is_flat(summary, name)]
    return sorted(metrics, key=lambda name: name != summary.primary)


def means(summary: Summary) -> Grid:
    targets = summary.setpoints.values if summary.setpoints else {}
    rows = [["mean", *(variant.name for variant in summary.variants), *(["setpoint"] if targets else [])]]
    for metric in shown_metrics(summary):
        row = [summary.metrics[metric].label]
        for variant in summary.variants:
            distance = variant.setpoint_distance.get(metric)
            row.append(
                number(variant.means[metric]) + ("" if distance is None else f" ({number(distance, signed=True)})")
            )
        rows.append(row + ([number(targets[metric]) if metric in targets else ""] if targets else []))
    counts = [f"{variant.runs:,} / {variant.capped:,} / {variant.missing:,}" for variant in summary.variants]
    return [*rows, ["runs / capped / missing", *counts, *([""] if targets else [])]]


def comparisons(summary: Summary, metrics: list[str]) -> Grid:
    return [["metric", "variant", "difference", "95% interval", "adj. p", "d", "verdict"]] + [
        [
            summary.metrics[c.metric].label,
            c.variant,
            number(c.difference, signed=True),
            sentences.interval(c),
            sentences.p_value(c.p_adjusted),
            sentences.effect_size(c.cohens_d),
            sentences.verdict(c) + (", exploratory" if c.exploratory else ""),
        ]
        for c in summary.comparisons
        if c.metric in metrics
    ]
