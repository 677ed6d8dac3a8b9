"""An ablation's answer in plain sentences."""

import shlex
from collections.abc import Iterable

from bench.analysis.summary.ablation import AblationSummary, ConfirmationSummary, RuleEffect
from bench.analysis.summary.experiment import Comparison
from bench.designs.ablation.rule_compliance import UNITS_TO_CONFIRM
from bench.reporting.sections import figures
from bench.text import count, excerpt, joined, listing

MAX_EFFECTS = 8
Finding = tuple[str, list[str]]  # a claim and its details


def what_was_tested(summary: AblationSummary) -> str:
    screened = [rule for rule in summary.rules if rule.comparisons]
    files = joined(list(dict.fromkeys(rule.file for rule in screened)), 3)
    sizes = f"{count(summary.prompts, 'prompt')} ({count(summary.runs, 'run')})"
    return f"Tested {count(len(screened), summary.by)} of {files}, each on and off, on {sizes}."


def findings(summary: AblationSummary) -> list[Finding]:
    return [_effects(summary), _proposal(summary)]


def next_step(summary: AblationSummary) -> str:
    confirmation = summary.confirmation
    if summary.interim:
        return f"Run `bench resume {summary.id}` to finish. Change nothing until then."
    steps = []
    to_review = [rule.title for rule in summary.rules if rule.advice == "review"]
    if to_review:
        steps.append(f"Review {_quoted(to_review)}, which made results worse. Try removing or rewording each.")
    if confirmation and confirmation.recommended:
        files = [f"{proposed} in place of {original}" for original, proposed in summary.pruned_files.items()]
        steps.append(f"Use {listing(files, 10, '; ')}. The changes are in {summary.diff_file}.")
        steps.append("Your own files are untouched.")
    elif confirmation:
        steps.append(_after_failing(summary, confirmation))
    elif not summary.is_judged:
        steps.append(f"Add --judge to learn whether any {summary.by} can go.")
    return " ".join(steps) or f"Keep every {summary.by}. More prompts that exercise them may show that some can go."


def _quoted(titles: Iterable[str]) -> str:
    return joined([f"“{excerpt(title, 50).rstrip('.')}”" for title in titles])


def _candidates(summary: AblationSummary) -> list[RuleEffect]:
    return [rule for rule in summary.rules if rule.is_candidate]


def _effects(summary: AblationSummary) -> Finding:
    def effect(comparison: Comparison) -> str:
        verb = "raises" if comparison.verdict == "higher" else "lowers"
        size = figures.size(comparison, abs(comparison.difference or 0))
        outcome = f", which is {comparison.outcome}" if comparison.outcome else ""
        return f"{verb} {summary.metrics[comparison.metric].label} by {size}{outcome}"

    screened = [rule for rule in summary.rules if rule.comparisons]
    details = []
    for rule in screened:
        effects = [effect(comparison) for comparison in rule.comparisons if comparison.is_real]
        if effects:
            details.append(f"{_quoted([rule.title])} {'; it '.join(effects)}.")
    verb = "has" if len(details) == 1 else "have"
    claim = f"{len(details):,} of {count(len(screened), summary.by)} {verb} a measured effect."
    if len(details) > MAX_EFFECTS:
        details[MAX_EFFECTS:] = [f"{len(details) - MAX_EFFECTS:,} more are listed below."]
    return claim, details or ["Smaller effects may have gone unseen."]


def _proposal(summary: AblationSummary) -> Finding:
    confirmation = summary.confirmation
    candidates = _candidates(summary)
    if confirmation is None:
        why = f"No {summary.by} was shown to change nothing, and also to be followed without it."
        if not summary.is_judged:
            why = "Without a judge, bench can't tell a needless rule from one that no prompt tested."
        return "Nothing is proposed for dropping.", [] if summary.interim else [why]

    parts = count(len(candidates), summary.by)
    tokens = count(sum(rule.tokens for rule in candidates), "token")
    cant_go = f"The {parts} that looked needless can't go together"
    if len(candidates) == 1:
        cant_go = f"The {summary.by} that looked needless can't go"
    claims = {
        "equivalent": f"{parts} can go, which saves about {tokens}: the pruned file is equivalent to the whole.",
        "different": f"{cant_go}: the agent then behaves differently.",
        "inconclusive": f"{parts} looked needless, but dropping wasn't shown to be harmless.",
        "unfinished": f"{parts} may be needless, but that isn't confirmed yet.",
    }
    details = [f"This is about {_quoted(rule.title for rule in candidates)}."]
    if confirmation.verdict != "unfinished":
        details.append(f"The files with and without were compared on {count(confirmation.runs, 'fresh run')}.")
        details += _confirmation_details(summary, confirmation)
    return claims[confirmation.verdict], details


def _confirmation_details(summary: AblationSummary, confirmation: ConfirmationSummary) -> list[str]:
    labelled = [(summary.metrics[one.metric].label, one) for one in confirmation.comparisons]
    labelled.append(("how often those rules were followed", confirmation.compliance))
    details = [
        f"The change in {label} is {figures.change(one)} ({figures.interval(one)}): {figures.verdict(one)}."
        for label, one in labelled
        if one.is_tested
    ]
    if confirmation.broken_rules:
        details.append(f"The agent kept less often to {_quoted(confirmation.broken_rules)}.")
    if confirmation.unchecked_rules:
        details.append(f"Too few of the fresh runs exercised {_quoted(confirmation.unchecked_rules)}.")
    return details


def _after_failing(summary: AblationSummary, confirmation: ConfirmationSummary) -> str:
    candidates = _candidates(summary)
    keep = "Keep them for now." if len(candidates) > 1 else "Keep it for now."
    is_harmful = confirmation.verdict == "different" or confirmation.broken_rules
    if is_harmful and len(candidates) > 1:
        suspect = next((rule for rule in candidates if rule.title in confirmation.broken_rules), candidates[0])
        words = " ".join(suspect.title.split()[:5])
        retry = f"Keep one, as with `--pin {shlex.quote(words)}`, and run `bench ablate` again with --new."
        return f"{keep} They may stand in for each other. {retry}"
    if is_harmful:
        return f"{keep} It matters when all the rest is there."
    exercised = confirmation.compliance.units
    if exercised < (UNITS_TO_CONFIRM or 0):
        need = f"Confirming takes at least {UNITS_TO_CONFIRM} prompts that exercise the rules, and {exercised} did."
        return f"{keep} {need} Add prompts, and run `bench ablate` again with --new."
    return f"{keep} Add prompts or widen `margins`, and run `bench ablate` again with --new."
