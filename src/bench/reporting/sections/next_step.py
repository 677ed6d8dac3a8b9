"""What to do next, given a report's verdicts."""

import math

from bench.analysis.summary.experiment import Comparison, Summary
from bench.reporting.sections import figures
from bench.text import count, joined


def next_step(summary: Summary) -> str:
    headline = [comparison for comparison in summary.headline if comparison.prompts and not comparison.is_aa]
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
        return _about_winner(min(better, key=lambda one: _rank(one, summary)), summary)
    losers = list(dict.fromkeys(one.variant for one in headline if one.outcome == "worse"))
    rest = [one for one in headline if one.variant not in losers]
    if not rest:
        return _about_losers(headline, summary)
    advice = _without_winner(rest, summary)
    return f"Don't use {joined(losers)}. {advice}" if losers else advice


def _label(comparison: Comparison, summary: Summary) -> str:
    return summary.metrics[comparison.metric].label


def _to_weigh(variant: str, summary: Summary) -> list[Comparison]:
    """List a variant's comparisons, but not those on tokens, which are a part of cost."""
    return [
        one
        for one in summary.comparisons
        if one.variant == variant
        and (one.metric in summary.leading or one.shown_as != "percent" or "token" not in one.metric)
    ]


def _rank(gain: Comparison, summary: Summary) -> tuple[bool, int, float]:
    has_losses = any(one.outcome == "worse" for one in _to_weigh(gain.variant, summary))
    return has_losses, summary.leading.index(gain.metric), -abs(gain.difference or 0)


def _about_winner(gain: Comparison, summary: Summary) -> str:
    name = gain.variant
    others = _to_weigh(name, summary)
    losses = [_label(one, summary) for one in others if one.outcome == "worse"]
    if losses:
        trade = f"{name} is better on {_label(gain, summary)}, but worse on {joined(losses, 3)}"
        return f"Choose by what matters more: {trade}."
    for other in others:
        is_pass_rate = other.shown_as == "points" and not summary.metrics[other.metric].judged
        if (other.metric in summary.leading or is_pass_rate) and _may_be_worse(other):
            return f"Use {name} if you accept that {_risk(other, summary)}. {_to_rule_out(other)}"
    changes = [_label(one, summary) for one in others if one.significant and not summary.metrics[one.metric].goal]
    if changes:
        return f"Use {name} if you accept that it also changes {joined(changes, 3)}."
    is_batch = bool(summary.spend)
    return f"Read a few transcripts, and then use {name}." if is_batch else f"Use {name}."


def _about_losers(headline: list[Comparison], summary: Summary) -> str:
    """Advise keeping the baseline, but say if a variant may still win on the metric that matters most."""
    for one in headline:
        is_open = one.verdict == "inconclusive" and one.metric == summary.leading[0]
        is_ahead = bool(one.difference) and ((one.difference or 0) > 0) == (
            summary.metrics[one.metric].goal == "higher"
        )
        if is_open and is_ahead:
            hope = f"{one.variant} may still be better on {_label(one, summary)}"
            return f"Keep {summary.baseline} for now. {hope}. To settle that, run {_fresh_batch(one)}."
    return f"Keep {summary.baseline}."


def _without_winner(headline: list[Comparison], summary: Summary) -> str:
    for one in headline:
        if one.significant and not summary.metrics[one.metric].goal:
            how = "`goals` or --goal" if summary.primary else f"--primary {one.metric} --goal"
            change = f"{one.verdict} {_label(one, summary)}"
            return f"Decide whether you want {change}. To have bench call it better, use {how}."
    for one in headline:
        if one.is_real and _may_be_worse(one):
            return f"Keep {summary.baseline}, unless you accept for {one.variant} that {_risk(one, summary)}."
    unsettled = [one for one in headline if not one.is_within_margin or one.verdict == "inconclusive"]
    if unsettled:
        nearest = min(unsettled, key=lambda one: (one.margin is None, one.prompts_needed or math.inf))
        if nearest.margin is None and nearest.p_value is not None:
            return f"No run differed from another on {_label(nearest, summary)}. Try harder prompts, or set a margin."
        return f"To settle {nearest.variant} on {_label(nearest, summary)}, run {_fresh_batch(nearest)}."
    variants = {one.variant for one in headline}
    harm = next((one for one in summary.comparisons if one.variant in variants and one.outcome == "worse"), None)
    if harm:
        return (
            f"Before you use {harm.variant}, test its {_label(harm, summary)} on a fresh batch. It looks worse there."
        )
    labels = joined(list(dict.fromkeys(_label(one, summary) for one in headline)))
    return f"Choose whichever is simpler. On {labels}, the choice doesn't matter."


def _may_be_worse(comparison: Comparison) -> bool:
    return (comparison.most_harm or 0) > (comparison.margin or 0)


def _risk(comparison: Comparison, summary: Summary) -> str:
    return f"its {_label(comparison, summary)} could be up to {figures.size(comparison, comparison.most_harm)} worse"


def _to_rule_out(comparison: Comparison) -> str:
    if comparison.is_real:
        return f"The measured change is {figures.change(comparison)}."
    return f"To rule that out, run {_fresh_batch(comparison)}."


def _fresh_batch(comparison: Comparison) -> str:
    size = f"about {count(comparison.prompts_needed, 'prompt')}" if comparison.prompts_needed else "more prompts"
    return f"a fresh batch with {size}"
