"""The tables of a report as plain cells, for Markdown and the terminal."""

from typing import NamedTuple

from bench.analysis.summary.experiment import Comparison, Summary, VariantSummary
from bench.experiment.metric_info import DRIFT, info_of
from bench.reporting.sections import figures
from bench.text import count, number

TableCells = list[list[str]]  # the first row is the header
RUN_COUNTS = {
    "capped": "cut short by a limit, and scored as it stood.",
    "missing": "failed or not yet run, and so left out.",
}
FINDING = ["difference", "95% interval", "adj. p", "d", "verdict"]


class TableSection(NamedTuple):
    id: str
    title: str
    grid: TableCells
    labels: int  # how many columns hold text
    caption: str
    is_minor: bool = False  # a terminal leaves it out
    is_exploratory: bool = False


def without_column(cells: TableCells, heading: str) -> TableCells:
    index = cells[0].index(heading)
    return [row[:index] + row[index + 1 :] for row in cells]


def shown_metrics(summary: Summary) -> list[str]:
    """List the leading metrics first. One that is zero throughout shows only if it has a setpoint."""
    targets = summary.setpoints.values if summary.setpoints else {}
    others = [name for name in summary.metrics if name in targets or not summary.metrics[name].is_flat]
    return list(dict.fromkeys([*summary.leading, *(name for name in others if info_of(name).source != "drift")]))


def split_metrics(summary: Summary) -> tuple[list[str], list[str]]:
    """Separate the metrics to show at once from those that didn't move, which are folded away."""
    metrics = shown_metrics(summary)
    if all(comparison.p_value is None for comparison in summary.comparisons):
        return metrics, []
    moved = {
        c.metric for c in summary.comparisons if c.is_real or c.verdict_without_missing or c.verdict_without_capped
    }
    shown = {*summary.leading, *moved, *(summary.setpoints.values if summary.setpoints else ())}
    return [name for name in metrics if name in shown], [name for name in metrics if name not in shown]


def shown_variants(summary: Summary) -> list[VariantSummary]:
    """List the baseline first. Leave out a variant that can't be compared, unless none can."""
    compared = {comparison.variant for comparison in summary.comparisons if comparison.prompts}
    shown = [variant for variant in summary.variants if not compared or variant.name in (summary.baseline, *compared)]
    return sorted(shown, key=lambda variant: variant.name != summary.baseline)


def other_baseline(summary: Summary, comparison: Comparison | None) -> str:
    """Give the baseline's mean on a comparison's own prompts, if that isn't the mean in the table."""
    if comparison is None or not comparison.prompts:
        return ""
    metric = summary.metrics[comparison.metric]
    baseline = next(variant for variant in summary.variants if variant.name == summary.baseline)
    own = figures.mean(comparison.baseline_mean, metric)
    if own == figures.mean(baseline.means[comparison.metric], metric):
        return ""
    return f"against {own} on its {count(comparison.prompts, 'prompt')}"


def run_count_terms(summary: Summary) -> dict[str, str]:
    return {term: text for term, text in RUN_COUNTS.items() if any(getattr(one, term) for one in summary.variants)}


def drifting_metrics(summary: Summary) -> list[str]:
    metrics = [name for name in summary.drift.by_turn if not summary.metrics[name].is_flat] if summary.drift else []
    return sorted(metrics, key=lambda name: DRIFT + name != summary.primary)


def drift(summary: Summary) -> TableCells:
    found = {(comparison.variant, comparison.metric): comparison for comparison in summary.comparisons}
    rows = [["drift", "variant", "slope", *FINDING]]
    for metric in drifting_metrics(summary):
        for variant in sorted(summary.variants, key=lambda variant: variant.name != summary.baseline):
            comparison = found.get((variant.name, DRIFT + metric))
            slope = number(variant.means[DRIFT + metric], signed=True)
            cells = finding(comparison) if comparison else [""] * len(FINDING)
            rows.append(["" if comparison else summary.metrics[metric].label, variant.name, slope, *cells])
    return rows


def means(summary: Summary, metrics: list[str]) -> TableCells:
    targets = summary.setpoints.values if summary.setpoints else {}
    variants = shown_variants(summary)
    found = {(comparison.variant, comparison.metric): comparison for comparison in summary.comparisons}
    rows = [["mean", *(variant.name for variant in variants), "setpoint"]]
    for metric in metrics:
        about = summary.metrics[metric]
        row = [about.label]
        for variant in variants:
            distance = variant.setpoint_distance.get(metric)
            asides = ["" if distance is None else number(distance, signed=True)]
            asides.append(other_baseline(summary, found.get((variant.name, metric))))
            row.append(figures.mean(variant.means[metric], about) + "".join(f" ({one})" for one in asides if one))
        rows.append([*row, figures.mean(targets[metric], about) if metric in targets else ""])
    for field in ("runs", *run_count_terms(summary)):
        label = "runs" if field == "runs" else f"{field} runs"
        rows.append([label, *(f"{getattr(variant, field):,}" for variant in variants), ""])
    return rows if targets else [row[:-1] for row in rows]


def comparisons(summary: Summary, metrics: list[str]) -> TableCells:
    made = [
        comparison
        for metric in metrics
        for comparison in summary.comparisons
        if comparison.metric == metric and comparison.is_tested
    ]
    return [
        ["metric", "variant", *FINDING],
        *([summary.metrics[comparison.metric].label, comparison.variant, *finding(comparison)] for comparison in made),
    ]


def finding(comparison: Comparison) -> list[str]:
    return [
        figures.change(comparison),
        figures.interval(comparison),
        figures.p_value(comparison.p_adjusted),
        figures.effect_size(comparison.cohens_d),
        figures.verdict(comparison) + (", exploratory" if comparison.exploratory and comparison.p_value else ""),
    ]
