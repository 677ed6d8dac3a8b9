"""Gathering what the judges said, run by run, into the judge's part of a summary."""

from collections import Counter, defaultdict
from collections.abc import Iterator, Sequence
from statistics import fmean

import pandas as pd

from bench.analysis.judge import agreement
from bench.analysis.judge.compliance import Compliance
from bench.analysis.scores.arrays import Units
from bench.analysis.scores.from_batch import Scorer
from bench.analysis.scores.table import RunScores
from bench.analysis.summary.base import SpendSummary
from bench.analysis.summary.judge import STEADY, CriterionRecord, JudgeSummary, PanelRecord, Proportion, WinRecord
from bench.experiment.loading.judge import win_metric
from bench.judging.judgements import RunRef, state_of
from bench.judging.panel import PanelResult
from bench.judging.question_set import NO_RUBRIC
from bench.judging.questions import CRITERIA, PAIRWISE, UNDECIDED
from bench.judging.scores import PairwiseResult, metrics_fed_by
from bench.store.batch import Batch
from bench.store.judge_calls import Cut, judge_calls
from bench.store.records import Attempt, Judgement, Run
from bench.text import count, listing

CUT_NOTES: dict[Cut, str] = {
    "reply": "Blinding cut words that repeat the configuration from {}, so the judge saw less of them.",
    "name": "Blinding masked the name of a model, a variant or a configuration file in {}.",
    "tool": "Blinding hid tool calls or results that show the configuration in {}.",
    "long_tool": "The judge saw only the start and end of long tool calls or results in {}.",
}


class JudgeTally:
    def __init__(self, scorer: Scorer) -> None:
        self.scorer = scorer
        self.judgement_index = scorer.judgement_index
        self.judge = scorer.judgement_index.judge
        self.variants = scorer.batch.experiment.variants
        self.states: Counter[str] = Counter()
        self.lacking: Counter[str] = Counter()  # by metric, the runs for which a reply was unusable
        self.blanked: dict[str, list[str]] = defaultdict(list)  # by variant, the prompt of each such run
        self.compliance = Compliance(Units(scorer.batch.experiment.prompts, scorer.batch.scoring.clusters))
        self._counts: Counter[str] = Counter()
        self._cuts: dict[Cut, Counter[str]] = defaultdict(Counter)  # runs, by variant
        self._shown = _cuts_by_run(scorer.batch)
        self._confidence = 0.0
        self._entries: list[RunRef] = []
        self._labelled = {run for label in scorer.batch.labels for run in (label.first, label.second)}
        self._labelled_runs: dict[str, tuple[RunRef, RunScores]] = {}
        self._pairwise_results: dict[tuple[str, str], list[PairwiseResult]] = defaultdict(list)
        self._criteria: dict[tuple[str, bool], dict[str, list[float]]] = defaultdict(lambda: defaultdict(list))

    def add(self, run: Run, scores: RunScores) -> None:
        panel_results = self.scorer.panel_results(run)
        pairwise_results = self.scorer.pairwise_results(run)
        every = [*panel_results, *(result for pairwise in pairwise_results for result in pairwise)]
        self.states[state_of(every)] += 1
        rubric = self.judgement_index.scoring.rubrics.get(run.prompt, NO_RUBRIC)
        self.lacking.update({name for one in every if not one.is_made for name in metrics_fed_by(one.item, rubric)})
        entry = RunRef.of(run)
        self._entries.append(entry)
        if run.id in self._labelled:
            self._labelled_runs[run.id] = entry, scores
        opinions = [opinion for result in every for opinion in result.opinions]
        self._add_cuts(run, opinions)
        if not opinions:
            return
        self._counts["answered"] += 1
        self._counts["misquoted"] += sum(opinion.is_misquoted for opinion in opinions)
        if self.judge.panel:
            for result in every:
                self._add_to_panel(result)
        for pairwise in pairwise_results:
            if pairwise.win is not None:
                self._pairwise_results[run.variant, win_metric(pairwise.shown_first.item.name)].append(pairwise)
        for result in panel_results:
            if result.item.kind is CRITERIA and result.score is not None:
                self._criteria[result.item.text, result.item.text in rubric.critical][run.variant].append(result.score)
        if self.judge.compliance:
            loaded = self.judgement_index.rule_index.loaded(
                self.variants[run.variant], run.loaded.instructions.values()
            )
            self.compliance.add(run.variant, run.prompt, panel_results, loaded)

    def _add_cuts(self, run: Run, opinions: Sequence[Judgement]) -> None:
        cuts: set[Cut] = set()
        if self.judge.pairwise:  # the baseline's run is shown in pairs too, though it has no opinion of its own
            cuts.update(self._shown.get((run.id, PAIRWISE.name), ()))
        for opinion in opinions:
            if (run.id, opinion.kind) in self._shown:
                cuts.update(self._shown[run.id, opinion.kind])
                continue
            if opinion.blanked:  # all that a batch without judge-calls.jsonl has
                cuts.add("reply")
            if opinion.shortened:
                cuts.add("long_run")
        for cut in cuts:
            self._cuts[cut][run.variant] += 1
        if any(opinion.blanked for opinion in opinions):
            self.blanked[run.variant].append(run.prompt)

    def _add_to_panel(self, result: PanelResult) -> None:
        if result.score is not None:
            self._confidence += result.confidence
            self._counts.update(rulings=1, debated=bool(result.rounds), with_dissent=bool(result.dissent))
            self._counts["short-handed"] += len(result.usable) < len(result.opinions)

    def summary(self, table: pd.DataFrame, attempts: Sequence[Attempt]) -> JudgeSummary | None:
        if not self._counts["answered"]:
            return None
        judges = dict.fromkeys(attempt.judge for attempt in attempts if attempt.judge)
        panel = {key: self._counts[key] for key in ("rulings", "debated", "with_dissent")}
        return JudgeSummary(
            model=" + ".join(member.name for member in self.judge.members),
            axes=self.judge.axes,
            **{state: self.states[state] for state in ("scored", "unusable", "unjudged")},
            misquoted=self._counts["misquoted"],
            spend={name: SpendSummary.of(one for one in attempts if one.judge == name) for name in judges},
            calibration=agreement.against_labels(self.judgement_index, self._labelled_runs),
            length_correlation=dict(agreement.against_length(table)),
            agreement=agreement.between_judges(self.judgement_index, self._entries),
            panel=PanelRecord(**panel, confidence=self._confidence / panel["rulings"]) if panel["rulings"] else None,
            pairwise=[
                _win_record(*key, pairwise_results) for key, pairwise_results in sorted(self._pairwise_results.items())
            ],
            criteria=[
                CriterionRecord(text=text, critical=critical, passed={name: fmean(one) for name, one in marks.items()})
                for (text, critical), marks in self._criteria.items()
            ],
            rules=self.compliance.records(self.judgement_index.rule_index.rules.values())
            if self.judge.compliance
            else [],
        )

    def notes(self) -> Iterator[str]:
        unusable = self.states["unusable"]
        if unusable:
            share = f"{unusable:,} of {count(self.states.total(), 'run')}"
            yield f"The judge gave no usable reply for {share}. Those scores are missing, not low."
        unjudged = self.states["unjudged"]
        if unjudged and self.judgement_index.judges:
            is_elsewhere = (
                self.judge.pairwise and self.judgement_index.baseline != self.judgement_index.scoring.baseline
            )
            fix = "Pairs are judged against the experiment's own `baseline`." if is_elsewhere else "Run `bench judge`."
            yield f"Judging isn't finished for {count(unjudged, 'run')}. {fix}"
        short = self._counts["short-handed"]
        if short:
            yield f"The panel decided {count(short, 'question')} without a judge that gave no usable reply."
        for cut, note in CUT_NOTES.items():
            runs = self._cuts.get(cut)
            if runs:
                yield note.format(listing(f"{count(number, 'run')} of {name}" for name, number in runs.items()))
        for (variant, _), pairwise_results in self._pairwise_results.items():
            if fmean(pairwise.is_consistent for pairwise in pairwise_results) < STEADY:
                yield f"{variant}: on most pairs the judge's choice followed their order, so its ties say little."
        shortened = self._cuts["long_run"].total()
        if shortened:
            yield f"The judge saw only the start and end of {count(shortened, 'long run')}."
        misquoted = self._counts["misquoted"]
        if misquoted:
            yield f"The judge gave {count(misquoted, 'quotation')} not in the transcript. Doubt those verdicts."


def _cuts_by_run(batch: Batch) -> dict[tuple[str, str], list[Cut]]:
    """Return what the latest call cut, by the run's id and the kind of question."""
    return {(run, call.kind): cuts for call in judge_calls(batch.folder) for run, cuts in call.cuts.items()}


def _win_record(variant: str, metric: str, pairwise_results: list[PairwiseResult]) -> WinRecord:
    wins = Counter(pairwise.win for pairwise in pairwise_results)
    consistency = Proportion.among(
        fmean(pairwise.is_consistent for pairwise in pairwise_results), len(pairwise_results)
    )
    return WinRecord(
        variant=variant, metric=metric, wins=wins[1], ties=wins[UNDECIDED], losses=wins[0], consistency=consistency
    )
