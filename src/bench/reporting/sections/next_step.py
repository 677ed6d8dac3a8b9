"""What to do next, given a report's verdicts."""

import math

from bench.analysis.summary.experiment import Comparison, Summary
from bench.reporting.sections import figures
from bench.text import count, joined


def next_step(summary: Summary) -> str:
    is_batch = bool(summary.spend)
    headline = [one for one in summary.headline if one.prompts and not one.is_aa]
    if summary.simulated:
        return "Run an experiment without --rehearse, for real results."
    if summary.interim and any(variant.missing for variant in summary.variants):
        return f"Run `bench resume {summary.id}` to finish the batch."
    if summary.interim:
        return f"Wait for the whole batch before you act: {summary.interim}."
    if any(one.verdict_without_missing for one in headline):
        return "Finish or score the missing runs. That will settle it."
    if not headline:
        return "Add a variant that differs from the baseline, and run both on the same prompts."
    if any(one.verdict_without_capped for one in headline):
        return "Read the runs that were cut short or denied a tool. If a limit was too tight, raise it and run again."
    if summary.exploratory:
        return "Run a fresh batch with --new, to confirm what you see here."
    better = [one for one in headline if one.outcome == "better"]
    if better:
        return _about_winner(better, summary, is_batch=is_batch)
    worse = list(dict.fromkeys(one.variant for one in headline if one.outcome == "worse"))
    rest = [one for one in headline if one.variant not in worse]
    if not rest:
        return f"Keep {summary.baseline}."
    return " ".join([*([f"Don't use {joined(worse)}."] if worse else []), _without_winner(rest, summary)])


def _about_winner(better: list[Comparison], summary: Summary, *, is_batch: bool) -> str:
    def of_variant(name: str, outcome: str) -> list[str]:
        found = (one for one in summary.comparisons if one.variant == name and one.outcome == outcome)
        # Tokens are a part of cost, and so nothing to weigh against it.
        return [
            summary.metrics[one.metric].label
            for one in found
            if one.metric in summary.leading or "token" not in one.metric
        ]

    def rank(comparison: Comparison) -> tuple[bool, int, float]:
        place = summary.leading.index(comparison.metric)
        return bool(of_variant(comparison.variant, "worse")), place, -abs(comparison.difference or 0)

    best = min(better, key=rank)
    name = best.variant
    label = summary.metrics[best.metric].label
    losses = of_variant(name, "worse")
    if losses:
        return f"Choose by what matters more: {name} is better on {label}, but worse on {joined(losses, 3)}."
    for other in summary.comparisons:
        metric = summary.metrics[other.metric]
        matters = other.metric in summary.leading or (metric.scale == (0, 1) and not metric.judged)  # a pass rate does
        may_be_worse = (other.most_harm or 0) > (other.margin or 0)
        if other.variant == name and other.verdict == "inconclusive" and matters and may_be_worse:
            risk = f"its {metric.label} could be up to {figures.size(other, other.most_harm)} worse"
            return f"Use {name} if you accept that {risk}. To rule that out, run {_fresh_batch(other)}."
    return f"Read a few transcripts, and then use {name}." if is_batch else f"Use {name}."


def _without_winner(headline: list[Comparison], summary: Summary) -> str:
    for one in headline:
        metric = summary.metrics[one.metric]
        if one.significant and not metric.goal:
            how = "`goals` or --goal" if summary.primary else f"--primary {one.metric} --goal"
            return f"Decide whether you want {one.verdict} {metric.label}. To have bench call it better, use {how}."
    unsettled = [one for one in headline if one.verdict == "inconclusive"]
    if unsettled:
        nearest = min(unsettled, key=lambda one: (one.margin is None, one.prompts_needed or math.inf))
        label = summary.metrics[nearest.metric].label
        if nearest.margin is None and nearest.p_value is not None:
            return f"No run differed from another on {label}. Try harder prompts, or set a margin."
        return f"To settle {nearest.variant} on {label}, run {_fresh_batch(nearest)}."
    variants = {one.variant for one in headline}
    harm = next((one for one in summary.comparisons if one.variant in variants and one.outcome == "worse"), None)
    if harm:
        label = summary.metrics[harm.metric].label
        return f"Before you use {harm.variant}, test its {label} on a fresh batch. It looks worse there."
    labels = joined(list(dict.fromkeys(summary.metrics[one.metric].label for one in headline)))
    return f"Choose whichever is simpler. On {labels}, the choice doesn't matter."


def _fresh_batch(comparison: Comparison) -> str:
    size = f"about {count(comparison.prompts_needed, 'prompt')}" if comparison.prompts_needed else "more prompts"
    return f"a fresh batch with {size}"
