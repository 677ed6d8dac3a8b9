"""Whether a change may go in."""

from typing import NamedTuple

from bench.analysis.summary.experiment import Summary
from bench.errors import InputError
from bench.text import count, listing, number


class Gate(NamedTuple):
    exit_status: int
    reason: str


def gate(summary: Summary, *, needs_proof: bool = False) -> Gate:
    """Fail if a variant is significantly worse. With `needs_proof`, also fail unless harm is ruled out."""
    if not summary.primary:
        raise InputError("a gate needs one metric to go by. Name it in `primary`, or with --primary.")
    metric = summary.metrics[summary.primary]
    if not metric.goal:
        raise InputError(
            f"a gate must know which way is worse. Give {summary.primary} a goal in `goals`, or use --goal."
        )
    if not summary.headline:
        raise InputError("a gate needs a variant to compare with the baseline. Add one.")
    reason = _why_no_verdict(summary, metric.label)
    if reason:
        return Gate(3, f"No verdict: {reason}.")

    worse = [one.variant for one in summary.headline if "worse" in (one.outcome, one.outcome_without_capped)]
    if worse:
        return Gate(
            1, f"Regression: {listing(worse)} did significantly worse than {summary.baseline} on {metric.label}."
        )
    if needs_proof:
        return _proof_of_no_harm(summary, metric.label)
    return Gate(0, f"No variant is significantly worse than {summary.baseline} on {metric.label}.")


def _why_no_verdict(summary: Summary, label: str) -> str | None:
    if summary.simulated:
        return "this batch is simulated. Name a real one"
    if summary.interim:
        return summary.interim
    missing = sum(variant.missing for variant in summary.variants)
    if summary.stopping:
        missing += summary.stopping.runs_given_up
    if missing or summary.unscored:
        return f"{label} is missing for {count(missing or summary.unscored, 'run')}"
    withheld = [one.variant for one in summary.headline if one.verdict_without_missing]
    if withheld:
        return f"missing runs could overturn the result of {listing(withheld)}"
    untested = [one.variant for one in summary.headline if one.p_value is None or one.units < min(2, summary.units)]
    return f"{listing(untested)} has too few runs to be compared on {label}" if untested else None


def _proof_of_no_harm(summary: Summary, label: str) -> Gate:
    for comparison in summary.headline:
        margin = comparison.margin or 0
        most_harm = comparison.most_harm
        is_harmless = most_harm is not None and most_harm <= margin
        if not (is_harmless or comparison.is_aa):
            amount = "any amount" if most_harm is None else f"up to {number(most_harm)}"
            harm = f"{comparison.variant} may be worse by {amount} on {label}"
            return Gate(1, f"Not proved harmless: {harm}, and the margin is {number(margin)}.")
    if summary.exploratory:
        return Gate(3, f"No verdict: {summary.exploratory}. Proof takes a fresh batch.")
    return Gate(0, f"No variant is worse than {summary.baseline} on {label} by more than the margin.")
