"""What a metric means and where it applies, and whether that changed after its answer was seen."""

import time

from bench.content.files import fingerprint
from bench.experiment.metric_info import PASSED, info_of, underlying
from bench.experiment.model import Experiment
from bench.judging.judgements import JudgementIndex
from bench.judging.question_set import NO_RUBRIC, QuestionSet
from bench.judging.scores import metrics_fed_by
from bench.store.batch import Batch
from bench.store.records import ReportViewed
from bench.text import listing


def look_at(judgement_index: JudgementIndex, primary: str | None) -> ReportViewed:
    plan = fingerprint(sorted(planned_run.key for planned_run in judgement_index.batch.full_plan))
    return ReportViewed(
        at=time.time(), plan=plan, primary=definition(primary, judgement_index), baseline=judgement_index.baseline
    )


def definition(metric: str | None, question_set: QuestionSet) -> str:
    """Fingerprint a metric. Redefining the primary one, or regrouping its prompts, is changing it."""
    scoring = question_set.scoring
    meaning: object = None
    if metric and (own := scoring.metrics.get(underlying(metric))):
        meaning = own.python.code if own.python else own.phrases or own.regex
    elif metric and info_of(metric).is_judged:
        keys = sorted(
            {item.key(judge) for item in question_set.items_behind(metric) for judge in scoring.judge.members}
        )
        weights = [[one.weight for one in rubric.dimensions.values()] for rubric in scoring.rubrics.values()]
        meaning = (
            keys[0] if len(keys) == 1 else [keys, scoring.judge.debate_rounds, weights * (metric == "judge.total")]
        )
    elif metric and (info_of(metric).source == "check"):
        checks = [(prompt, check) for prompt, some in scoring.checks.items() for check in some]
        meaning = sorted(
            (prompt, check.fingerprint) for prompt, check in checks if metric in (PASSED, f"check.{check.name}")
        )
    clusters = sorted(sorted(unit) for unit in scoring.units(scoring.clusters) if len(unit) > 1)
    return fingerprint(metric, meaning, clusters) if clusters else fingerprint(metric, meaning)


def changed_since_first_look(batch: Batch, now: ReportViewed) -> str | None:
    firsts = [next(iter(batch.looks), now), next(iter(batch.decisions), now)]
    changes = {"plan": "the batch's size", "primary": "the primary metric or the clusters", "baseline": "the baseline"}
    changed = [
        what for key, what in changes.items() if any(getattr(one, key, now.plan) != getattr(now, key) for one in firsts)
    ]
    return f"since the first look at the results, something changed: {listing(changed)}" if changed else None


def prompts_giving(metric: str | None, experiment: Experiment) -> list[str]:
    scoring, question_set = experiment.scoring, QuestionSet.of(experiment)

    def gives(name: str, metric: str) -> bool:
        if info_of(metric).is_judged:
            items, rubric = (
                question_set.items(name) + question_set.items(name, 2),
                scoring.rubrics.get(name, NO_RUBRIC),
            )
            return any(metric in metrics_fed_by(item, rubric) for item in items)
        if metric == PASSED and experiment.prompts[name].task:
            return True
        if info_of(metric).source == "check":
            return any(metric in (PASSED, f"check.{check.name}") for check in scoring.checks.get(name, ()))
        return info_of(metric).source != "drift" or len(experiment.prompts[name].turns) > 1

    return [name for name in experiment.prompts if gives(name, metric or "")]
