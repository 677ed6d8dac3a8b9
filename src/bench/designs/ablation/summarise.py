"""An ablation's summary: each part's advice, in the light of the confirmation."""

from collections.abc import Iterator

from bench.analysis.summary.ablation import AblationSummary, ConfirmationSummary, RuleEffect
from bench.analysis.summary.base import SpendSummary
from bench.designs.ablation.confirmation import confirm
from bench.designs.ablation.effects import NOT_CONFIRMED_YET, rule_effects
from bench.designs.ablation.runs import AblationRuns
from bench.experiment.model import WHOLE
from bench.text import count

WHY_CANDIDATE = {
    "unfinished": NOT_CONFIRMED_YET,
    "equivalent": "nothing changed without it, and fresh runs confirmed that",
    "different": "it looked needless alone, but the agent behaved differently without all such parts",
    "inconclusive": "it looked needless, but fresh runs didn't confirm that",
}


def summarise(runs: AblationRuns) -> AblationSummary:
    confirmation = confirm(runs)
    screened = rule_effects(runs)
    interim = runs.why_unfinished("confirmation" if confirmation else "screening")
    if not (confirmation or interim) and any(rule.is_candidate for rule in screened):
        interim = "the confirmation hasn't started"
    rules = [_after_confirmation(runs, index, rule, confirmation) for index, rule in enumerate(screened)]
    return AblationSummary(
        name=runs.experiment.name,
        id=runs.batch.id,
        simulated=runs.batch.header.simulated,
        by=runs.ablation.by,
        interim=interim,
        runs=runs.finished.total(),
        screening_runs=runs.finished["screening"],
        prompts=len(runs.experiment.prompts),
        metrics={metric: runs.metric_goals.summary_of(metric) for metric in runs.ablation.metrics},
        margins={metric: found.tolerance.margin or None for metric, found in runs.screened.items()},
        rules=rules,
        confirmation=confirmation,
        is_judged=runs.experiment.scoring.judge.compliance,
        spend=SpendSummary.of(runs.batch.attempts()),
        notes=list(_notes(runs)),
    )


def _after_confirmation(
    runs: AblationRuns, index: int, rule: RuleEffect, confirmation: ConfirmationSummary | None
) -> RuleEffect:
    """Advise dropping only what the confirmation tested and bore out."""
    planned = runs.ablation.confirmation
    if not (planned and confirmation):
        return rule
    if index not in planned.dropped:
        untested = {"is_candidate": False, "advice": "keep", "why": "the confirmation didn't test dropping it"}
        return rule.model_copy(update=untested) if rule.is_candidate else rule
    advice = {"equivalent": "drop", "unfinished": "wait"}.get(confirmation.verdict, "keep")
    why = WHY_CANDIDATE[confirmation.verdict]
    return rule.model_copy(update={"is_candidate": True, "drop": advice == "drop", "advice": advice, "why": why})


def _notes(runs: AblationRuns) -> Iterator[str]:
    yield from (f"{WHOLE}: {note}." for note in runs.experiment.variants[WHOLE].notes)
    yield from runs.run_notes.lines()
    capped = runs.capped.total()
    if capped:
        yield f"{capped:,} of {count(runs.finished.total(), 'run')} were capped, and scored as is."
    unusable = sum(number for (_, state), number in runs.states.items() if state == "unusable")
    if unusable:
        yield f"The judge gave no usable reply for {count(unusable, 'run')}. Those scores are missing, not low."
    given_up = len(runs.ablation.given_up)
    if given_up:
        yield f"It went without {count(given_up, 'run')} that kept failing."
    without_margin = [metric for metric, screened in runs.screened.items() if not screened.tolerance.margin]
    for metric in without_margin:
        label = runs.metric_goals.info(metric).label
        yield f"Nothing else varied in {label}, so equivalence needs your own margin."
