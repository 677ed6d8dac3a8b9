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
LENGTH = "chars_per_turn"


def between_judges(judgement_index: JudgementIndex, runs: Iterable[RunRef]) -> list[RaterAgreement]:
    """Measure how far each two judges agree in their independent answers. Earlier judges count too."""
    if len(judgement_index.judges) < 2:
        return []
    ratings: dict[tuple[str, tuple[str, str]], list[tuple[float, float]]] = defaultdict(list)
    rated_runs: dict[tuple[str, tuple[str, str]], set[str]] = defaultdict(set)
    on_a_scale = set()
    subjects = [(run, subject) for run in runs for subject in judgement_index.subjects(run)]
    for run, subject in subjects:
        scores: dict[str, dict[str, float]] = defaultdict(dict)  # by topic and judge
        for answer in judgement_index.answers(subject).values():
            if answer.score is not None and not answer.round:
                scores[answer.topic][answer.judge] = answer.score
        for question in judgement_index.items(run.prompt, len(subject)):
            label = _label(question, is_pair=len(subject) == 2)
            if question.scale:
                on_a_scale.add(label)
            for (judge, score), (other_judge, other_score) in combinations(sorted(scores[question.topic].items()), 2):
                ratings[label, (judge, other_judge)].append((score, other_score))
                rated_runs[label, (judge, other_judge)].add(run.id)
    records = []
    for (label, judges), pairs in ratings.items():
        record = RaterAgreement.of(judges, label, agreement(pairs, len(rated_runs[label, judges])))
        if label in on_a_scale:
            record.rank_correlation = rank_correlation(*zip(*pairs, strict=True))
        records.append(record)
    return records


def _label(question: questions.JudgeQuestion, *, is_pair: bool) -> str:
    if question.kind.prefix:
        return question.kind.name
    return f"pairs, {question.name}" if is_pair else question.name


def latest_labels(labels: Iterable[Label]) -> list[Label]:
    latest = {(frozenset((label.first, label.second)), label.axis): label for label in labels}
    return [label for label in latest.values() if label.choice != "undone"]


def against_labels(
    judgement_index: JudgementIndex, runs: Mapping[str, tuple[RunRef, RunScores]]
) -> list[RaterAgreement]:
    """Compare the judge with the user's choices. Of two runs, it prefers the one that it scored higher."""
    ratings: dict[str, list[tuple[float, float]]] = defaultdict(list)
    for label in latest_labels(judgement_index.batch.labels):
        if label.choice == "skip" or not {label.first, label.second} <= runs.keys():
            continue
        (first, one) = runs[label.first]
        (second, other) = runs[label.second]
        if not is_current(label, axes_of(judgement_index, first.prompt)):
            continue
        for metric in (f"judge.{label.axis}", *(OF_THE_WHOLE if label.axis == OVERALL else ())):
            if metric in one.values and metric in other.values:
                lead = one.values[metric] - other.values[metric]
                ratings[metric].append((CHOICES[label.choice], float(lead > 0) if lead else CHOICES["tie"]))
        for pairwise in judgement_index.pairwise_results(first, second):
            if pairwise.shown_first.item.name == label.axis and pairwise.win is not None:
                ratings[win_metric(label.axis)].append((CHOICES[label.choice], pairwise.win))
    judge = " + ".join(member.name for member in judgement_index.judge.members)
    # Each pair also counts mirrored, or kappa would depend on which side the better runs happened to be shown.
    both_ways = {metric: [*pairs, *((1 - one, 1 - other) for one, other in pairs)] for metric, pairs in ratings.items()}
    return [
        RaterAgreement.of((judge, YOU), name, agreement(both_ways[name], len(pairs))) for name, pairs in ratings.items()
    ]


def of_choices(judge: str, on: str, pairs: Sequence[Sequence[tuple[str, str | None]]]) -> RaterAgreement:
    """Measure agreement from the person's and the judge's choice in each order of each pair. None is no choice."""
    agreement_record = RaterAgreement.of(
        (judge, YOU), on, agreement([rating for pair in pairs for rating in pair], len(pairs))
    )
    repeated = [{choice for _, choice in pair} for pair in pairs if len(pair) > 1]
    if repeated:
        steady = sum(len(choices) == 1 and None not in choices for choices in repeated)
        agreement_record.consistency = Proportion.among(steady / len(repeated), len(repeated))
    return agreement_record


def against_length(table: pd.DataFrame) -> Iterator[tuple[str, float]]:
    """Correlate each judged score with length. Do so within prompts if possible, since length follows the task."""
    judged = [name for name in table["metric"].unique() if info_of(name).is_judged]
    rows = table[table["metric"].isin([*judged, LENGTH])]
    wide = rows.pivot(index=["variant", "prompt", "sample"], columns="metric", values="value")
    if LENGTH not in wide:
        return
    prompts = wide.groupby("prompt")
    has_repeats = prompts.size().max() > 1

    def within_prompts(metric: str) -> "pd.Series[float]":
        is_relative = info_of(metric).source == "win"
        return wide[metric] - prompts[metric].transform("mean") if has_repeats and not is_relative else wide[metric]

    lengths = within_prompts(LENGTH)
    for metric in wide.columns.drop(LENGTH):
        scores = within_prompts(metric)
        known = scores.notna() & lengths.notna()
        correlation = rank_correlation(list(scores[known]), list(lengths[known]))
        if correlation is not None:
            yield metric, correlation
