"""Summaries of a batch and of a CSV file."""

from collections import Counter
from collections.abc import Iterator, Sequence
from dataclasses import dataclass, replace
from pathlib import Path
from typing import Literal

import pandas as pd

from bench.analysis.diagnostics import RunDiagnostics
from bench.analysis.inference import subgroups
from bench.analysis.inference.compare import compare
from bench.analysis.inference.preregistration import changed_since_first_look, look_at
from bench.analysis.inference.ranking import add_ranking
from bench.analysis.inference.sensitivity import Exclusions
from bench.analysis.inference.stopping_rule import StoppingRule
from bench.analysis.judge.tally import JudgeTally
from bench.analysis.scores.arrays import ScoreArrays
from bench.analysis.scores.csv_layout import Selection
from bench.analysis.scores.drift import Curves
from bench.analysis.scores.from_batch import Scorer
from bench.analysis.scores.from_csv import expected_runs, read_scores
from bench.analysis.scores.goals import MetricGoals
from bench.analysis.scores.table import RunScores, score_table
from bench.analysis.summary.experiment import Summary, VariantSummary
from bench.content.csv_reader import chosen, column_name
from bench.errors import InputError
from bench.experiment.metric_info import PASSED, info_of, underlying
from bench.text import count


@dataclass(frozen=True)
class ReportOptions:
    """What a report is asked, over what its experiment says."""

    baseline: str | None = None
    primary: str | None = None
    goal: Literal["lower", "higher"] | None = None  # of the primary metric
    margin: float | None = None  # likewise
    by: Sequence[str] = ()  # keys of the prompts' metadata

    def given(self) -> dict[str, str]:
        values = {name: value for name, value in vars(self).items() if value}
        return {name: ", ".join(value) if name == "by" else str(value) for name, value in values.items()}

    def metric_goals(self, metric_goals: MetricGoals, primary: str | None) -> MetricGoals:
        if primary is None and (self.goal or self.margin):
            raise InputError("--goal and --margin are about the primary metric. Name it with --primary.")
        goals = {**metric_goals.goals, primary: self.goal} if primary and self.goal else metric_goals.goals
        return replace(
            metric_goals,
            goals=goals,
            margins={**metric_goals.margins, primary: self.margin} if primary and self.margin else metric_goals.margins,
        )


def summarise_batch(
    scorer: Scorer, question: ReportOptions, stopping: StoppingRule | None = None
) -> tuple[Summary, pd.DataFrame]:
    batch = scorer.batch
    experiment, scoring = batch.experiment, batch.scoring
    baseline = scorer.judgement_index.baseline
    facts, curves, opinions = RunDiagnostics(scorer), Curves(), JudgeTally(scorer)

    def runs() -> Iterator[RunScores]:
        for run, scores in scorer:
            facts.add(run)
            curves.add(scores)
            opinions.add(run, scores)
            yield scores

    table = score_table(runs())
    primary = chosen("primary", question.primary, list(table["metric"].unique())) or scoring.primary
    summary = Summary(
        name=experiment.name,
        id=batch.id,
        description=experiment.description,
        simulated=batch.header.simulated,
        baseline=baseline,
        primary=primary,
        options=question.given(),
        variants=facts.variants(baseline),
        drift=curves.summary(experiment.prompts),
        setpoints=scoring.setpoints,
        judge=opinions.summary(table, facts.attempts),
        spend=facts.spend(),
        agent_versions=list(facts.versions),
        notes=[*facts.notes(baseline), *scorer.notes(), *opinions.notes()],
    )
    summary.stopping = stopping.summary() if stopping else None
    if missing := sum(variant.missing for variant in summary.variants):
        summary.interim = f"{missing:,} of {count(len(batch.plan), 'planned run')} are missing"
    elif primary and info_of(primary).is_judged and (unjudged := opinions.states["unjudged"]):
        summary.interim = f"the primary metric needs `bench judge` on {count(unjudged, 'more run')}"
    elif primary and _lacks_scores(primary, scorer):
        summary.interim = "some runs couldn't be scored on the primary metric"
    elif stopping and not stopping.is_over:
        summary.interim = "the next look needs `bench resume`"
    summary.exploratory = changed_since_first_look(batch, look_at(scorer.judgement_index, primary))

    columns = ScoreArrays(table, baseline, question.metric_goals(MetricGoals.of(scoring), primary), scorer.started())
    exclusions = Exclusions({name: tally.cut_short for name, tally in facts.tallies.items()}, opinions.blanked)
    compare(summary, columns, exclusions, stopping)
    add_ranking(summary, columns, exclusions)
    if experiment.variants[baseline].levels:
        summary.effects = subgroups.factor_effects(summary, columns, exclusions)
    metadata = {name: prompt.metadata for name, prompt in experiment.prompts.items()}
    summary.breakdowns = subgroups.breakdowns(summary, columns, metadata, question.by, stopping)
    summary.pass_rates = list(subgroups.pass_rates(summary, columns))
    if primary and info_of(primary).is_judged:
        summary.unscored = opinions.lacking[primary]
    else:
        prompts = set(scored := table.loc[table["metric"] == primary, "prompt"])
        summary.unscored = sum(
            planned_run.prompt in prompts and planned_run.key in facts.keys for planned_run in batch.plan
        ) - len(scored)
    return summary, table


def _lacks_scores(metric: str, scorer: Scorer) -> bool:
    """A regex is slowest on the replies that it doesn't match, so what remains is no fair sample."""
    too_slow = scorer.meter.patterns.too_slow
    if metric in scorer.python.lacking or scorer.meter.regexes.get(underlying(metric)) in too_slow:
        return True
    checks = (check for some in scorer.checks.values() for check in some if metric in (PASSED, f"check.{check.name}"))
    return any((check.regex or check.not_regex) in too_slow for check in checks)


def summarise_csv(path: Path, question: ReportOptions, selection: Selection) -> tuple[Summary, pd.DataFrame]:
    scores = read_scores(path, selection)
    runs = scores.runs
    table = score_table(runs)
    sizes = Counter(run.variant for run in runs)
    curves = Curves()
    for run in runs:
        curves.add(run)
    expected = expected_runs(scores)
    missing = expected - Counter((run.variant, run.prompt) for run in runs if run.values)
    missing_by_variant = Counter(variant for variant, _ in missing.elements())
    summary = Summary(
        name=path.stem,
        id="-".join([path.stem, *(value for _, value in selection.where)]),
        baseline=chosen("baseline", question.baseline, sizes) or runs[0].variant,
        primary=chosen("primary", question.primary, list(table["metric"].unique())),
        options=question.given(),
        variants=[
            VariantSummary(
                name=name, runs=size, capped=len(scores.capped.get(name, ())), missing=missing_by_variant[name]
            )
            for name, size in sizes.items()
        ],
        drift=curves.summary({}),
        source_notes=scores.source_notes,
        notes=scores.notes,
        simulated=scores.simulated,
    )
    columns = ScoreArrays(
        table, summary.baseline, question.metric_goals(scores.metric_goals, summary.primary), expected
    )
    exclusions = Exclusions(scores.capped)
    compare(summary, columns, exclusions)
    add_ranking(summary, columns, exclusions)
    summary.breakdowns = subgroups.breakdowns(
        summary, columns, scores.metadata, [column_name(key) for key in question.by]
    )
    summary.pass_rates = list(subgroups.pass_rates(summary, columns))
    scored = {run.prompt for run in runs if summary.primary in run.values}
    summary.unscored = sum(run.prompt in scored and summary.primary not in run.values for run in runs)
    return summary, table
