"""Summaries of a batch and of a CSV file."""

from collections import Counter
from collections.abc import Collection, Iterator
from pathlib import Path

import pandas as pd

from bench.analysis.batch_scores import Scorer
from bench.analysis.circumstances import Circumstances
from bench.analysis.compare import Aims, compare
from bench.analysis.csv_scores import read_scores
from bench.analysis.drift import Curves
from bench.analysis.looks import changed_since_first_look, look_at
from bench.analysis.opinions import Opinions
from bench.analysis.summary import Summary, VariantSummary
from bench.analysis.table import RunScores, score_table
from bench.errors import InputError
from bench.experiment.tables import column_name
from bench.words import count, suggestion


def summarise_batch(scorer: Scorer, primary: str | None = None) -> tuple[Summary, pd.DataFrame]:
    batch = scorer.batch
    experiment, scoring = batch.experiment, batch.scoring
    baseline = scorer.casebook.baseline
    facts, curves, opinions = Circumstances(scorer), Curves(), Opinions(scorer)

    def runs() -> Iterator[RunScores]:
        for run, scores in scorer:
            facts.add(run)
            curves.add(scores)
            opinions.add(run, scores)
            yield scores

    table = score_table(runs())
    primary = chosen("primary", primary, list(table["metric"].unique())) or scoring.primary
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
        judge=opinions.summary(table, facts.attempts),
        spend=facts.spend(),
        agent_versions=list(facts.versions),
        notes=[*facts.notes(baseline), *opinions.notes()],
    )
    if missing := sum(variant.missing for variant in summary.variants):
        summary.interim = f"{missing:,} of {count(len(batch.plan), 'planned run')} are missing"
    elif primary and primary.startswith("judge.") and (unjudged := opinions.states["unjudged"]):
        summary.interim = f"the primary metric needs `bench judge` on {count(unjudged, 'more run')}"
    summary.exploratory = changed_since_first_look(batch, look_at(scorer.casebook, primary))

    cut_short = {name: tally.cut_short for name, tally in facts.tallies.items()}
    compare(summary, table, Aims.of(scoring, cut_short))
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
        baseline=chosen("baseline", baseline, sizes) or runs[0].variant,
        primary=chosen("primary", primary, list(table["metric"].unique())),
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


def chosen(option: str, name: str | None, choices: Collection[str]) -> str | None:
    if name is None or name in choices:
        return name
    if alike := [choice for choice in choices if column_name(choice) == column_name(name)]:
        return alike[0]
    raise InputError(f"--{option}: there is no {name!r}. {suggestion(name, choices)}")
