"""A comparison's figures as text: rates in points, spending in percent, and all else in the metric's own units."""

from bench.analysis.summary.experiment import Comparison, MetricSummary
from bench.text import number


def p_value(p: float | None) -> str:
    if p is None:
        return "–"
    if p < 0.0001:
        return "< 0.0001"
    return f"{p:.4f}" if 0.04 <= p <= 0.06 else f"{p:.2g}"  # near 0.05, rounding would hide the side that it is on


def effect_size(d: float | None) -> str:
    if d is None:
        return "–"
    return f"{d:+.2f}".replace("-", "−") if round(d, 2) else "0.00"


def mean(value: float | None, metric: MetricSummary) -> str:
    is_rate = value is not None and metric.scale == (0, 1)
    return f"{_tenths(100 * (value or 0))}%" if is_rate else number(value)


def size(comparison: Comparison, difference: float | None, *, signed: bool = False) -> str:
    """Write a difference of the comparison's kind, with its unit."""
    if difference is None or comparison.shown_as == "number":
        return number(difference, signed=signed)
    if comparison.shown_as == "points":
        return f"{_tenths(100 * difference, signed=signed)} points"
    return f"{_tenths(comparison.as_percent(difference) or 0, signed=signed)}%"


def change(comparison: Comparison) -> str:
    return size(comparison, comparison.difference, signed=True)


def interval(comparison: Comparison) -> str:
    if comparison.ci_low is None or comparison.ci_high is None:
        return "–"
    ends = comparison.ci_low, comparison.ci_high
    if comparison.shown_as == "number":
        return " to ".join(number(end, signed=True, beside=max(map(abs, ends))) for end in ends)
    low, high = (size(comparison, end, signed=True) for end in ends)
    return f"{low.removesuffix(' points')} to {high}"


def verdict(comparison: Comparison) -> str:
    if comparison.test in ("descriptive", "undecided"):
        return comparison.test
    return ", ".join([comparison.verdict, *qualifiers(comparison)])


def qualifiers(comparison: Comparison) -> list[str]:
    marks = {
        comparison.outcome or "": comparison.outcome,
        "but small": comparison.is_real and not comparison.significant,
        "A/A": comparison.is_aa,
        "too rare": comparison.is_rare,
        "on this prompt only": comparison.test == "one prompt",
        "depends on missing runs": comparison.verdict_without_missing,
        f"depends on {'blinded' if comparison.is_blanked else 'capped'} runs": comparison.verdict_without_capped,
    }
    return [mark for mark, applies in marks.items() if applies]


def _tenths(value: float, *, signed: bool = False) -> str:
    return number(round(value, 1), signed=signed)
