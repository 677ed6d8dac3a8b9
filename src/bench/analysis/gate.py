"""Whether a change may go in."""

from typing import NamedTuple

from bench.analysis.summary.experiment import Summary
from bench.errors import InputError
from bench.text import count, listing, number


class Gate(NamedTuple):
    exit_status: int
    reason: str


def gate(summary: Summary, *, needs_proof: bool = False) -> Gate:
    """With `needs_proof`, it isn't enough that no harm was found: the interval must rule out harm beyond the margin."""
    if not summary.primary:
        raise InputError("a gate needs one metric to go by. Name it in `primary`, or with --primary.")
    metric, leading = summary.metrics[summary.primary], [c for c in summary.comparisons if c.metric == summary.primary]
    if not metric.goal:
        raise InputError(
            f"a gate must know which way is worse. Give {summary.primary} a goal in `goals`, or use --goal."
        )
    if not leading:
        raise InputError("a gate needs a variant to compare with the baseline. Add one.")
    if summary.simulated:
        return Gate(3, "No verdict: this batch is simulated. Name a real one.")
    if summary.interim:
        return Gate(3, f"No verdict: {summary.interim}.")
    missing = sum(variant.missing for variant in summary.variants) + (
        summary.stopping.runs_given_up if summary.stopping else 0
    )
    if missing := missing or summary.unscored:
        return Gate(3, f"No verdict: {metric.label} is missing for {count(missing, 'run')}.")
    if withheld := [c.variant for c in leading if c.verdict_without_missing]:
        return Gate(3, f"No verdict: missing runs could overturn the result of {listing(withheld)}.")
    if untested := [c.variant for c in leading if c.p_value is None or c.units < min(2, summary.units)]:
        return Gate(3, f"No verdict: {listing(untested)} has too few runs to be compared on {metric.label}.")
    if worse := [c.variant for c in leading if "worse" in (c.outcome, c.outcome_without_capped)]:
        return Gate(
            1, f"Regression: {listing(worse)} did significantly worse than {summary.baseline} on {metric.label}."
        )
    for c in (c for c in leading if needs_proof and not c.is_aa):
        if c.most_harm is None or c.most_harm > (c.margin or 0):
            most = "any amount" if c.most_harm is None else f"up to {number(c.most_harm)}"
            harm = f"{c.variant} may be worse by {most} on {metric.label}"
            return Gate(1, f"Not proved harmless: {harm}, and the margin is {number(c.margin or 0)}.")
    if needs_proof and summary.exploratory:
        return Gate(3, f"No verdict: {summary.exploratory}. Proof takes a fresh batch.")
    if needs_proof:
        return Gate(0, f"No variant is worse than {summary.baseline} on {metric.label} by more than the margin.")
    return Gate(0, f"No variant is significantly worse than {summary.baseline} on {metric.label}.")
