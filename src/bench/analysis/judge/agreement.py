"""Whether a judge can be trusted: against other judges, against the user, and against mere length."""

from collections import defaultdict
from collections.abc import Iterable, Iterator, Mapping, Sequence
from itertools import combinations

import pandas as pd

from bench.analysis.scores.table import RunScores
from bench.analysis.summary.judge import Proportion, RaterAgreement
from bench.experiment.builtins import OVERALL
from bench.experiment.loading.judge import win_metric
from bench.experiment.metric_info import info_of
from bench.judging import questions
from bench.judging.human_pairs import axes_of, is_current
from bench.judging.judgements import JudgementIndex, RunRef
from bench.stats.agreement import agreement, rank_correlation
from bench.store.records import Label

CHOICES = {"first": 1.0, "second": 0.0, "tie": questions.UNDECIDED}
OF_THE_WHOLE = ("judge.total", "judge.criteria", "judge.similarity")  # what a choice "overall" is compared with
YOU = "you"


def between_judges(judgement_index: JudgementIndex, entries: Iterable[RunRef]) -> list[RaterAgreement]:
    """On their independent answers to the questions as they now stand, those of earlier judges included."""
    if len(judgement_index.judges) < 2:
        return []
    ratings: dict[tuple[str, tuple[str, str]], list[tuple[float, float]]] = defaultdict(list)
    runs: dict[tuple[str, tuple[str, str]], set[str]] = defaultdict(set)
    scaled = set()
    for entry, case in ((one, case) for one in entries for case in judgement_index.cases(one)):
        by_topic: dict[str, dict[str, float]] = defaultdict(dict)
        for one in judgement_index.answers(case).values():
            if one.score is not None and not one.round:
                by_topic[one.topic][one.judge] = one.score
        for item in judgement_index.items(entry.prompt, len(case)):
            on = item.kind.name if item.kind.prefix else f"pairs, {item.name}" if len(case) == 2 else item.name
            scaled |= {on} if item.scale else set()
            for (a, first), (b, second) in combinations(sorted(by_topic[item.topic].items()), 2):
                ratings[on, (a, b)].append((first, second))
                runs[on, (a, b)].add(entry.id)
    found = []
    for (on, judges), pairs in ratings.items():
        found.append(agreement_record := RaterAgreement.of(judges, on, agreement(pairs, len(runs[on, judges]))))
        agreement_record.rank_correlation = rank_correlation(*zip(*pairs, strict=True)) if on in scaled else None
    return found


def latest_labels(labels: Iterable[Label]) -> list[Label]:
    latest = {(frozenset((label.first, label.second)), label.axis): label for label in labels}
    return [label for label in latest.values() if label.choice != "undone"]


def against_labels(
    judgement_index: JudgementIndex, runs: Mapping[str, tuple[RunRef, RunScores]]
) -> list[RaterAgreement]:
    """`runs` is by id. Of two runs, the judge prefers the one that it scored higher."""
    ratings: dict[str, list[tuple[float, float]]] = defaultdict(list)
    for label in latest_labels(judgement_index.batch.labels):
        if label.choice == "skip" or not {label.first, label.second} <= runs.keys():
            continue
        (first, one), (second, other) = runs[label.first], runs[label.second]
        if not is_current(label, axes_of(judgement_index, first.prompt)):
            continue
        for metric in (f"judge.{label.axis}", *(OF_THE_WHOLE if label.axis == OVERALL else ())):
            if metric in one.values and metric in other.values:
                lead = one.values[metric] - other.values[metric]
                ratings[metric].append((CHOICES[label.choice], float(lead > 0) if lead else CHOICES["tie"]))
        for contest in judgement_index.contests(first, second):
            if contest.shown_first.item.name == label.axis and contest.win is not None:
                ratings[win_metric(label.axis)].append((CHOICES[label.choice], contest.win))
    judge = " + ".join(member.name for member in judgement_index.judge.members)
    # Each pair also counts mirrored, or kappa would depend on which side the better runs happened to be shown.
    both_ways = {metric: [*pairs, *((1 - one, 1 - other) for one, other in pairs)] for metric, pairs in ratings.items()}
    return [
        RaterAgreement.of((judge, YOU), name, agreement(both_ways[name], len(pairs))) for name, pairs in ratings.items()
    ]


def of_choices(judge: str, on: str, pairs: Sequence[Sequence[tuple[str, str | None]]]) -> RaterAgreement:
    """Each pair has the person's and the judge's choice for each order. None is a reply that was no choice."""
    agreement_record = RaterAgreement.of(
        (judge, YOU), on, agreement([rating for pair in pairs for rating in pair], len(pairs))
    )
    if repeated := [{choice for _, choice in pair} for pair in pairs if len(pair) > 1]:
        steady = sum(len(choices) == 1 and None not in choices for choices in repeated)
        agreement_record.consistency = Proportion.among(steady / len(repeated), len(repeated))
    return agreement_record


def against_length(table: pd.DataFrame) -> Iterator[tuple[str, float]]:
    """Among the runs of one prompt, where there are several: between prompts, length follows the task."""
    rows = table[
        table["metric"].isin([name for name in table["metric"].unique() if info_of(name).is_judged])
        | (table["metric"] == "chars_per_turn")
    ]
    wide = rows.pivot(index=["variant", "prompt", "sample"], columns="metric", values="value")
    if "chars_per_turn" not in wide:
        return
    prompts = wide.groupby("prompt")
    lengths = wide["chars_per_turn"] - prompts["chars_per_turn"].transform("mean") * (prompts.size().max() > 1)
    for metric in wide.columns.drop("chars_per_turn"):
        is_relative = metric.startswith(win_metric(OVERALL)) or prompts.size().max() == 1
        scores = wide[metric] if is_relative else wide[metric] - prompts[metric].transform("mean")
        known = scores.notna() & lengths.notna()
        if (correlation := rank_correlation(list(scores[known]), list(lengths[known]))) is not None:
            yield metric, correlation
