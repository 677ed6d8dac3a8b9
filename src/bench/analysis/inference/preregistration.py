"""What a metric means and where it applies, and whether that changed after its answer was seen."""

import time

from bench.content.files import fingerprint
from bench.experiment.metric_info import PASSED, info_of, metrics_of_check, underlying
from bench.experiment.model import Experiment
from bench.judging.judgements import JudgementIndex
from bench.judging.question_set import NO_RUBRIC, QuestionSet
from bench.judging.scores import metrics_fed_by
from bench.store.batch import Batch
from bench.store.records import ReportViewed
from bench.text import listing


def look_at(judgement_index: JudgementIndex, primary: str | None) -> ReportViewed:
    plan = fingerprint(sorted(planned.key for planned in judgement_index.batch.full_plan))
    chosen = definition(primary, judgement_index)
    headline = judgement_index.scoring.headline
    if headline and not primary:
        chosen = fingerprint(sorted(definition(metric, judgement_index) for metric in headline))
    return ReportViewed(at=time.time(), plan=plan, primary=chosen, baseline=judgement_index.baseline)


def definition(metric: str | None, question_set: QuestionSet) -> str:
    """Fingerprint a metric. Redefining the primary one, or regrouping its prompts, is changing it."""
    scoring = question_set.scoring
    meaning = _meaning(metric, question_set) if metric else None
    clusters = sorted(sorted(unit) for unit in scoring.units(scoring.clusters) if len(unit) > 1)
    return fingerprint(metric, meaning, clusters) if clusters else fingerprint(metric, meaning)


def _meaning(metric: str, question_set: QuestionSet) -> object:
    """Gather what the experiment says about how a metric is measured. Stored fingerprints depend on its exact form."""
    scoring = question_set.scoring
    own = scoring.metrics.get(underlying(metric))
    if own:
        return own.python.code if own.python else own.phrases or own.regex
    if info_of(metric).is_judged:
        questions = question_set.items_behind(metric)
        keys = sorted({question.key(judge) for question in questions for judge in scoring.judge.members})
        weights = [
            [dimension.weight for dimension in rubric.dimensions.values()] for rubric in scoring.rubrics.values()
        ]
        if len(keys) == 1:
            return keys[0]
        return [keys, scoring.judge.debate_rounds, weights if metric == "judge.total" else []]
    if info_of(metric).source == "check":
        return sorted(
            (prompt, check.fingerprint)
            for prompt, checks in scoring.checks.items()
            for check in checks
            if metric in metrics_of_check(check.name)
        )
    return None


def changed_since_first_look(batch: Batch, now: ReportViewed) -> str | None:
    """Say what has changed since the first report or interim decision, if anything has."""
    firsts = [next(iter(batch.looks), now), next(iter(batch.decisions), now)]
    changes = {"plan": "the batch's size", "primary": "the primary metric or the clusters", "baseline": "the baseline"}
    changed = []
    for field, description in changes.items():
        current = getattr(now, field)
        if any(getattr(first, field, current) != current for first in firsts):  # a decision records no plan
            changed.append(description)
    return f"since the first look at the results, something changed: {listing(changed)}" if changed else None


def prompts_giving(metric: str | None, experiment: Experiment) -> list[str]:
    """List the prompts whose runs get a score on this metric."""
    scoring = experiment.scoring
    question_set = QuestionSet.of(experiment)

    def gives(name: str, metric: str) -> bool:
        if info_of(metric).is_judged:
            items = question_set.items(name) + question_set.items(name, 2)
            rubric = scoring.rubrics.get(name, NO_RUBRIC)
            return any(metric in metrics_fed_by(item, rubric) for item in items)
        if metric == PASSED and experiment.prompts[name].task:
            return True
        if info_of(metric).source == "check":
            return any(metric in metrics_of_check(check.name) for check in scoring.checks.get(name, ()))
        return info_of(metric).source != "drift" or len(experiment.prompts[name].turns) > 1

    return [name for name in experiment.prompts if gives(name, metric or "")]
