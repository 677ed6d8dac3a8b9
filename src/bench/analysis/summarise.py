"""Summaries of a batch and of a CSV file."""

import time
from collections import Counter
from collections.abc import Collection, Iterator
from pathlib import Path

import pandas as pd

from bench.analysis.batch_scores import Scorer
from bench.analysis.circumstances import Circumstances
from bench.analysis.compare import Aims, compare
from bench.analysis.csv_scores import read_scores
from bench.analysis.drift import Curves
from bench.analysis.summary import Summary, VariantSummary
from bench.analysis.table import RunScores, score_table
from bench.errors import InputError
from bench.experiment.catalogue import DRIFT, METRICS, PASSED
from bench.experiment.files import fingerprint
from bench.experiment.model import Scoring
from bench.experiment.tables import column_name
from bench.judging.axes import question_key
from bench.store.batch import Batch
from bench.store.records import Look
from bench.words import count, listing, suggestion


def summarise_batch(
    scorer: Scorer, baseline: str | None = None, primary: str | None = None
) -> tuple[Summary, pd.DataFrame]:
    batch = scorer.batch
    experiment, scoring = batch.experiment, batch.scoring
    baseline = _chosen("baseline", baseline, experiment.variants) or scoring.baseline
    facts, curves = Circumstances(scorer), Curves()

    def runs() -> Iterator[RunScores]:
        for run, scores in scorer:
            facts.add(run)
            curves.add(scores)
            yield scores

    table = score_table(runs())
    primary = _chosen("primary", primary, list(table["metric"].unique())) or scoring.primary
    summary = Summary(
        name=experiment.name,
        id=batch.id,
        description=experiment.description,
        simulated=batch.header.simulated,
        baseline=baseline,
        primary=primary,
        variants=facts.variants(),
        drift=curves.summary(experiment.prompts),
        setpoints=scoring.setpoints,
        judge=facts.judge(),
        spend=facts.spend(),
        agent_versions=list(facts.versions),
        notes=list(facts.notes(baseline)),
    )
    if missing := sum(variant.missing for variant in summary.variants):
        summary.interim = f"{missing:,} of {count(len(batch.plan), 'planned run')} are missing"
    elif primary and primary.startswith("judge.") and facts.judged["unjudged"]:
        summary.interim = f"the primary metric needs `bench judge` on {count(facts.judged['unjudged'], 'more run')}"
    summary.exploratory = _changed_since_first_look(batch, look_at(batch, summary))

    counted = {name for name, metric in METRICS.items() if metric.counted}
    counted |= {name for name, metric in scoring.metrics.items() if not metric.python}
    counted |= {f"judge.{axis}" for axis in scoring.judge.axes}
    cut_short = {name: tally.cut_short for name, tally in facts.tallies.items()}
    compare(summary, table, Aims(scoring.goals, scoring.margins, counted, cut_short))
    return summary, table


def summarise_csv(path: Path, baseline: str | None = None, primary: str | None = None) -> tuple[Summary, pd.DataFrame]:
    runs, notes, simulated = read_scores(path)
    table, sizes = score_table(runs), Counter(run.variant for run in runs)
    curves = Curves()
    for run in runs:
        curves.add(run)
    prompts = {name: {run.prompt for run in runs if run.variant == name and run.values} for name in sizes}
    every_prompt = set().union(*prompts.values())
    summary = Summary(
        name=path.stem,
        id=path.stem,
        baseline=_chosen("baseline", baseline, sizes) or runs[0].variant,
        primary=_chosen("primary", primary, list(table["metric"].unique())),
        variants=[
            VariantSummary(name=name, runs=size, missing=len(every_prompt - prompts[name]))
            for name, size in sizes.items()
        ],
        drift=curves.summary({}),
        notes=notes,
        simulated=simulated,
    )
    compare(summary, table, Aims())
    return summary, table


def _chosen(option: str, name: str | None, choices: Collection[str]) -> str | None:
    if name is None or name in choices:
        return name
    if alike := [choice for choice in choices if column_name(choice) == column_name(name)]:
        return alike[0]
    raise InputError(f"--{option}: there is no {name!r}. {suggestion(name, choices)}")


def look_at(batch: Batch, summary: Summary) -> Look:
    plan = fingerprint(sorted(slot.key for slot in batch.plan))
    return Look(
        at=time.time(), plan=plan, primary=_definition(summary.primary, batch.scoring), baseline=summary.baseline
    )


def _definition(metric: str | None, scoring: Scoring) -> str:
    """Redefining the primary metric is changing it."""
    meaning: object = None
    if metric and (own := scoring.metrics.get(metric.removeprefix(DRIFT))):
        meaning = own.python.code if own.python else own.phrases or own.regex
    elif metric and metric.removeprefix("judge.") in scoring.judge.axes:
        meaning = question_key(scoring.judge, metric.removeprefix("judge."))
    elif metric and (metric == PASSED or metric.startswith("check.")):
        checks = [(prompt, check) for prompt, some in scoring.checks.items() for check in some]
        meaning = sorted(
            (prompt, check.fingerprint) for prompt, check in checks if metric in (PASSED, f"check.{check.name}")
        )
    return fingerprint(metric, meaning)


def _changed_since_first_look(batch: Batch, now: Look) -> str | None:
    first = next(iter(batch.looks), now)
    changes = {"plan": "the batch's size", "primary": "the primary metric", "baseline": "the baseline"}
    changed = [what for key, what in changes.items() if getattr(first, key) != getattr(now, key)]
    return f"since the first report, something changed: {listing(changed)}" if changed else None
