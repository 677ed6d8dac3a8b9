"""The tables of a report as plain cells, for Markdown and the terminal."""

from typing import NamedTuple

from bench.analysis.summary import Comparison, Summary
from bench.experiment.catalogue import DRIFT
from bench.reporting import sentences
from bench.words import number

Grid = list[list[str]]  # the first row is the header
FINDING = ["difference", "95% interval", "adj. p", "d", "verdict"]


class Exhibit(NamedTuple):
    id: str
    title: str
    grid: Grid
    labels: int  # how many columns hold text
    caption: str
    is_minor: bool = False  # a terminal leaves it out
    is_exploratory: bool = False


def shown_metrics(summary: Summary) -> list[str]:
    """The primary metric first. One that is zero throughout shows only if it has a setpoint."""
    targets = summary.setpoints.values if summary.setpoints else {}
    metrics = [name for name in summary.metrics if name in targets or not summary.metrics[name].is_flat]
    metrics = [name for name in metrics if name == summary.primary or not name.startswith(DRIFT)]
    return sorted(metrics, key=lambda name: name != summary.primary)


def drifting_metrics(summary: Summary) -> list[str]:
    metrics = [name for name in summary.drift.by_turn if not summary.metrics[name].is_flat] if summary.drift else []
    return sorted(metrics, key=lambda name: DRIFT + name != summary.primary)


def drift(summary: Summary) -> Grid:
    found = {(c.variant, c.metric): c for c in summary.comparisons}
    rows = [["drift", "variant", "slope", *FINDING]]
    for metric in drifting_metrics(summary):
        for variant in sorted(summary.variants, key=lambda variant: variant.name != summary.baseline):
            c = found.get((variant.name, DRIFT + metric))
            slope = number(variant.means[DRIFT + metric], signed=True)
            cells = finding(c) if c else [""] * len(FINDING)
            rows.append([summary.metrics[metric].label * (c is None), variant.name, slope, *cells])
    return rows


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
    return [["metric", "variant", *FINDING]] + [
        [summary.metrics[c.metric].label, c.variant, *finding(c)] for c in summary.comparisons if c.metric in metrics
    ]


def finding(c: Comparison) -> list[str]:
    return [
        number(c.difference, signed=True),
        sentences.interval(c),
        sentences.p_value(c.p_adjusted),
        sentences.effect_size(c.cohens_d),
        sentences.verdict(c) + (", exploratory" if c.exploratory and c.p_value else ""),
    ]
