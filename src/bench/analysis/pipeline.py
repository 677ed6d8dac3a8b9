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
from bench.experiment.metric_info import info_of, metrics_of_check, underlying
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

    def applied_to(self, metric_goals: MetricGoals, primary: str | None) -> MetricGoals:
        if primary is None and (self.goal or self.margin):
            raise InputError("--goal and --margin are about the primary metric. Name it with --primary.")
        problem = metric_goals.info(primary).why_not_a_margin(self.margin) if primary and self.margin else None
        if problem:
            raise InputError(f"--margin: {problem}")
        goals = {**metric_goals.goals, primary: self.goal} if primary and self.goal else metric_goals.goals
        return replace(
            metric_goals,
            goals=goals,
            margins={**metric_goals.margins, primary: self.margin} if primary and self.margin else metric_goals.margins,
        )


def summarise_batch(
    scorer: Scorer, options: ReportOptions, stopping: StoppingRule | None = None
) -> tuple[Summary, pd.DataFrame]:
    batch = scorer.batch
    experiment = batch.experiment
    scoring = batch.scoring
    baseline = scorer.judgement_index.baseline
    diagnostics = RunDiagnostics(scorer)
    curves = Curves()
    judge_tally = JudgeTally(scorer)

    def runs() -> Iterator[RunScores]:
        for run, scores in scorer:
            diagnostics.add(run)
            curves.add(scores)
            judge_tally.add(run, scores)
            yield scores

    table = score_table(runs())
    primary = chosen("primary", options.primary, list(table["metric"].unique())) or scoring.primary
    summary = Summary(
        name=experiment.name,
        id=batch.id,
        description=experiment.description,
        simulated=batch.header.simulated,
        baseline=baseline,
        primary=primary,
        options=options.given(),
        variants=diagnostics.variants(baseline),
        drift=curves.summary(experiment.prompts),
        setpoints=scoring.setpoints,
        judge=judge_tally.summary(table, diagnostics.attempts),
        spend=diagnostics.spend(),
        agent_versions=list(diagnostics.versions),
        notes=[*diagnostics.notes(baseline), *scorer.notes(), *judge_tally.notes()],
    )
    summary.stopping = stopping.summary() if stopping else None
    summary.interim = _why_interim(summary, scorer, judge_tally, stopping)
    summary.exploratory = changed_since_first_look(batch, look_at(scorer.judgement_index, primary))

    arrays = ScoreArrays(table, baseline, options.applied_to(MetricGoals.of(scoring), primary), scorer.started())
    exclusions = Exclusions({name: tally.cut_short for name, tally in diagnostics.tallies.items()}, judge_tally.blanked)
    compare(summary, arrays, exclusions, stopping, scoring.headline)
    add_ranking(summary, arrays, exclusions)
    if experiment.variants[baseline].levels:
        summary.effects = subgroups.factor_effects(summary, arrays, exclusions)
    metadata = {name: prompt.metadata for name, prompt in experiment.prompts.items()}
    summary.breakdowns = subgroups.breakdowns(summary, arrays, metadata, options.by, stopping)
    summary.pass_rates = list(subgroups.pass_rates(summary, arrays))
    if primary and info_of(primary).is_judged:
        summary.unscored = judge_tally.lacking[primary]
    else:
        scored = table.loc[table["metric"] == primary, "prompt"]
        prompts = set(scored)
        finished = [run for run in batch.plan if run.prompt in prompts and run.key in diagnostics.keys]
        summary.unscored = len(finished) - len(scored)
    return summary, table


def _why_interim(
    summary: Summary, scorer: Scorer, judge_tally: JudgeTally, stopping: StoppingRule | None
) -> str | None:
    missing = sum(variant.missing for variant in summary.variants)
    unjudged = judge_tally.states["unjudged"]
    if missing:
        return f"{missing:,} of {count(len(scorer.batch.plan), 'planned run')} are missing"
    if summary.primary and info_of(summary.primary).is_judged and unjudged:
        return f"the primary metric needs `bench judge` on {count(unjudged, 'more run')}"
    if summary.primary and _lacks_scores(summary.primary, scorer):
        return "some runs couldn't be scored on the primary metric"
    if stopping and not stopping.is_over:
        return "the next look needs `bench resume`"
    return None


def _lacks_scores(metric: str, scorer: Scorer) -> bool:
    """Whether a Python metric or a slow regex left runs unscored. The rest are then no fair sample."""
    too_slow = scorer.meter.patterns.too_slow
    if metric in scorer.python.lacking or scorer.meter.regexes.get(underlying(metric)) in too_slow:
        return True
    checks = (check for some in scorer.checks.values() for check in some if metric in metrics_of_check(check.name))
    return any((check.regex or check.not_regex) in too_slow for check in checks)


def summarise_csv(path: Path, options: ReportOptions, selection: Selection) -> tuple[Summary, pd.DataFrame]:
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
        baseline=chosen("baseline", options.baseline, sizes) or runs[0].variant,
        primary=chosen("primary", options.primary, list(table["metric"].unique())),
        options=options.given(),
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
    arrays = ScoreArrays(table, summary.baseline, options.applied_to(scores.metric_goals, summary.primary), expected)
    exclusions = Exclusions(scores.capped)
    compare(summary, arrays, exclusions)
    add_ranking(summary, arrays, exclusions)
    summary.breakdowns = subgroups.breakdowns(
        summary, arrays, scores.metadata, [column_name(key) for key in options.by]
    )
    summary.pass_rates = list(subgroups.pass_rates(summary, arrays))
    scored = {run.prompt for run in runs if summary.primary in run.values}
    summary.unscored = sum(run.prompt in scored and summary.primary not in run.values for run in runs)
    return summary, table
