"""Each rule's effect in an ablation batch, which rules can go, and whether the pruned file held up."""

from collections import Counter, defaultdict
from collections.abc import Iterator
from typing import Any

import numpy as np

from bench.analysis.ablation_summary import AblationSummary, Conduct, ConfirmationSummary, RuleEffect
from bench.analysis.aims import Aims
from bench.analysis.batch_scores import Scorer
from bench.analysis.compliance import Compliance, Marks
from bench.analysis.parts import SpendSummary
from bench.analysis.run_notes import RunNotes
from bench.analysis.summary import Comparison
from bench.experiment.markdown import estimated_tokens
from bench.experiment.model import PRUNED, WHOLE, Confirmation, Unit
from bench.judging.casebook import state_of
from bench.stats.comparison import Estimate, Scores, estimate
from bench.stats.power import samples_to_confirm
from bench.stats.screening import Screened, screen
from bench.stats.verdict import decide
from bench.words import count, listing, short_path

DEFAULT_MARGIN = 0.5  # standard deviations; the usual 0.2 is out of any screening's reach
CONDUCT_MARGIN = 0.2  # in the share of runs that follow a rule
MOST_CAPPED = 0.1  # of the runs
FEWEST_EXERCISES = 3  # prompts
WHY: dict[str, str] = {
    "pinned": "you pinned it",
    "structural": "it holds an import or half a pair of tags",
    "not judged": "no judge checked that a prompt exercised it",
    "not exercised": "too few prompts exercised it",
    "differs": "the agent behaved differently without it",
    "unsure": "the runs don't show that the agent behaved the same without it",
}


class Screening:
    def __init__(self, scorer: Scorer) -> None:
        self.batch, self.experiment = scorer.batch, scorer.batch.experiment
        assert self.experiment.ablation
        self.ablation, self.aims = self.experiment.ablation, Aims.of(self.experiment.scoring)
        self.runs: Counter[str] = Counter()
        self.states: Counter[tuple[str, str]] = Counter()
        self.capped: Counter[str] = Counter()
        self.run_notes = RunNotes()
        self.compliance = {"screening": Compliance(), "confirmation": Compliance()}
        self._values: dict[tuple[str, str], list[tuple[str, int, float]]] = defaultdict(list)  # by stage and metric
        codes = {prompt: number for number, prompt in enumerate(self.experiment.prompts)}
        for run, scores in scorer:
            stage = _stage_of(run.variant)
            self.runs[stage] += 1
            self.run_notes.add(run, (result for _, result in scorer.checked(run)), stage)
            self.states[stage, state_of(rulings := scorer.rulings(run))] += 1
            self.capped[stage] += run.ending != "completed"
            self.compliance[stage].add("", run.prompt, rulings, self._keys_on(run.variant))
            for metric in (metric for metric in self.ablation.metrics if metric in scores.values):
                self._values[stage, metric].append((run.variant, codes[run.prompt], scores.values[metric]))
        self.screened = {metric: self._screen(metric) for metric in self.ablation.metrics}
        self.margins = {
            metric: self.aims.margins.get(metric) or DEFAULT_MARGIN * found.sd or None
            for metric, found in self.screened.items()
        }
        self.planned = Counter(_stage_of(slot.variant) for slot in self.batch.plan)

    def _off(self, variant: str) -> list[int]:
        return self.ablation.rows[variant].off if variant != WHOLE else []

    def _keys_on(self, variant: str) -> set[str]:
        off = set(self._off(variant))
        return {key for index, unit in enumerate(self.ablation.units) if index not in off for key in unit.keys}

    def _scores(self, stage: str, metric: str, variant: str | None = None) -> Scores:
        rows = [row for row in self._values[stage, metric] if variant in (None, row[0])]
        return Scores(np.array([row[1] for row in rows], np.intp), np.array([row[2] for row in rows], float))

    def _screen(self, metric: str) -> Screened:
        units = self.ablation.screened
        switches = [np.isin(units, self._off(row[0]), invert=True) for row in self._values["screening", metric]]
        matrix = np.array(switches, bool).reshape(-1, len(units))
        return screen(self._scores("screening", metric), matrix, counted=self.aims.about(metric).counted)

    def _compared(self, estimates: dict[tuple[int, str], Estimate], margins: Any) -> dict[tuple[int, str], Comparison]:
        findings = decide([(found, margins[metric]) for (_, metric), found in estimates.items()])
        return {
            key: Comparison.of(found, finding, variant="", metric=key[1])
            for (key, found), finding in zip(estimates.items(), findings, strict=True)
        }

    def rules(self) -> list[RuleEffect]:
        """The first metric's comparisons are one family, and all the rest another."""
        first, *others = self.ablation.metrics
        comparisons: dict[tuple[int, str], Comparison] = {}
        for family in ([first], others):
            estimates = {
                (index, metric): found
                for metric in family
                for index, found in zip(self.ablation.screened, self.screened[metric].estimates, strict=True)
            }
            comparisons |= self._compared(estimates, self.margins)
        return [
            self._rule(unit, [comparisons[index, metric] for metric in self.ablation.metrics if not unit.held])
            for index, unit in enumerate(self.ablation.units)
        ]

    def _rule(self, unit: Unit, comparisons: list[Comparison]) -> RuleEffect:
        document, marks = self.ablation.documents[unit.path], self.compliance["screening"].marks
        place = {
            "file": short_path(document.origin) if document.origin else unit.path,
            "lines": [line + 1 for line in unit.lines],
            "tokens": estimated_tokens(unit.text),
        }
        about: dict[str, Any] = unit.model_dump(include={"text", "title", "section"}) | place
        if unit.held:
            return RuleEffect(**about, verdict=unit.held, why=WHY[unit.held])
        conducts = {_conduct(marks[key, True], marks[key, False]) for key in unit.keys}
        worst: list[Conduct] = ["not judged", "differs", "not exercised", "unsure", "same"]
        conduct = min(conducts, key=worst.index)
        why = self._why_keep(unit, comparisons, conduct)
        for comparison in comparisons:
            comparison.variant = unit.title
            self.aims.weigh(comparison)
        followed_with, followed_without = (
            Marks.joined(marks[key, side] for key in unit.keys).followed() for side in (True, False)
        )
        return RuleEffect(
            **about,
            **comparisons[0].model_dump(include={"difference", "ci_low", "ci_high", "p_adjusted", "verdict"}),
            comparisons=comparisons,
            conduct=conduct,
            followed_with=followed_with,
            followed_without=followed_without,
            drop=not why,
            why=why or "it is equivalent, prompts exercised it, and the agent behaved the same without it",
        )

    def _why_keep(self, unit: Unit, comparisons: list[Comparison], conduct: Conduct) -> str | None:
        def labels(*verdicts: str) -> str:
            return listing(self.aims.about(c.metric).label for c in comparisons if c.verdict in verdicts)

        if changed := labels("higher", "lower"):
            return f"it changes {changed}"
        if conduct == "differs":
            return WHY[conduct]
        if self._is_too_capped("screening"):
            return "too many runs were capped to tell"
        if unknown := labels("inconclusive"):
            return f"it is inconclusive on {unknown}"
        return WHY.get(conduct) or ("another rule cites it by number" if unit.is_cited else None)

    def _is_too_capped(self, stage: str) -> bool:
        """Replies that were all cut off at the same point look alike, whatever the rules."""
        return self.capped[stage] > MOST_CAPPED * self.runs[stage]

    def proposal(self) -> Confirmation | None:
        if not (dropped := [index for index, rule in enumerate(self.rules()) if rule.drop]):
            return None
        margins = {metric: margin or 0 for metric, margin in self.margins.items()}
        noises = [(margin, self.screened[metric].noise) for metric, margin in margins.items()]
        prompts = min(len(np.unique(self._scores("screening", metric).prompts)) for metric in margins)
        samples, power = samples_to_confirm(prompts, noises)
        return Confirmation(dropped=dropped, samples=samples, power=power, margins=margins)

    def confirmation(self) -> ConfirmationSummary | None:
        if not (plan := self.ablation.confirmation):
            return None
        estimates = {
            (0, metric): estimate(
                *(self._scores("confirmation", metric, variant) for variant in (WHOLE, PRUNED)),
                counted=self.aims.about(metric).counted,
            )
            for metric in plan.margins
        }
        comparisons = [
            c.model_copy(update={"variant": PRUNED}) for c in self._compared(estimates, plan.margins).values()
        ]
        # Rules that each stand in for the other all look needless, until they go together.
        marks, dropped = self.compliance["confirmation"].marks, [self.ablation.units[index] for index in plan.dropped]
        slips = [(one.title, _slip(marks[key, True], marks[key, False])) for one in dropped for key in one.keys]
        broken = list(dict.fromkeys(title for title, slip in slips if slip and slip > CONDUCT_MARGIN / 2))
        unchecked = list(dict.fromkeys(title for title, slip in slips if slip is None))
        is_shown = all(c.verdict == "equivalent" for c in comparisons) and not self._is_too_capped("confirmation")
        verdict: Any = "equivalent" if is_shown and not (broken or unchecked) else "inconclusive"
        verdict = "different" if any(c.is_real for c in comparisons) else verdict
        verdict = "unfinished" if self._unfinished("confirmation") else verdict
        return ConfirmationSummary(
            runs=self.runs["confirmation"],
            planned_runs=self.planned["confirmation"],
            samples=plan.samples,
            power=plan.power,
            comparisons=comparisons,
            broken_rules=broken,
            unchecked_rules=unchecked,
            verdict=verdict,
            recommended=verdict == "equivalent",
        )

    def _unfinished(self, stage: str) -> str | None:
        if missing := self.planned[stage] - self.runs[stage]:
            return f"{missing:,} of {count(self.planned[stage], f'{stage} run')} are missing"
        unjudged = self.states[stage, "unjudged"]
        return f"judging isn't finished for {count(unjudged, f'{stage} run')}" if unjudged else None

    def summary(self) -> AblationSummary:
        rules, plan = self.rules(), self.ablation.confirmation
        interim = (None if plan else self._unfinished("screening")) or self._unfinished("confirmation")
        if not (plan or interim) and any(rule.drop for rule in rules):
            interim = "the confirmation hasn't started"
        for index, rule in enumerate(rules):  # what was confirmed is what is proposed
            if rule.drop != (is_dropped := bool(plan and index in plan.dropped)):
                rule.drop, rule.why = (
                    is_dropped,
                    "it was chosen on earlier scores" if is_dropped else "nothing is proposed yet",
                )
        return AblationSummary(
            name=self.experiment.name,
            id=self.batch.id,
            simulated=self.batch.header.simulated,
            by=self.ablation.by,
            interim=interim,
            runs=self.runs.total(),
            screening_runs=self.runs["screening"],
            prompts=len(self.experiment.prompts),
            metrics={metric: self.aims.summary_of(metric) for metric in self.ablation.metrics},
            margins=self.margins,
            rules=rules,
            confirmation=self.confirmation(),
            is_judged=self.experiment.scoring.judge.compliance,
            spend=SpendSummary.of(self.batch.attempts()),
            notes=list(self._notes()),
        )

    def _notes(self) -> Iterator[str]:
        yield from (f"{WHOLE}: {note}." for note in self.experiment.variants[WHOLE].notes)
        yield from self.run_notes.lines()
        if capped := self.capped.total():
            yield f"{capped:,} of {count(self.runs.total(), 'run')} were capped, and scored as is."
        if unusable := sum(runs for (_, state), runs in self.states.items() if state == "unusable"):
            yield f"The judge gave no usable reply for {count(unusable, 'run')}. Those scores are missing, not low."
        if given_up := len(self.ablation.given_up):
            yield f"It went without {count(given_up, 'run')} that kept failing."
        for metric in (metric for metric, margin in self.margins.items() if margin is None and self.runs):
            yield f"Nothing else varied in {self.aims.about(metric).label}, so equivalence needs your own margin."


def _stage_of(variant: str) -> str:
    return "confirmation" if variant in (WHOLE, PRUNED) else "screening"


def _conduct(with_rule: Marks, without_rule: Marks) -> Conduct:
    """A rule that was never broken when it was there, and even once when it wasn't, is a guard worth keeping."""
    if not (with_rule.values and without_rule.values):
        return "not judged"
    followed = estimate(without_rule.applicable(), with_rule.applicable(), counted=True)
    broken = estimate(without_rule.violations(), with_rule.violations(), counted=True)
    on_following, on_breaking = (decide([(one, CONDUCT_MARGIN)])[0].verdict for one in (followed, broken))
    if {on_following, on_breaking} & {"higher", "lower"} or (0 in without_rule.values and 0 not in with_rule.values):
        return "differs"
    if len(followed.prompts) < FEWEST_EXERCISES:
        return "not exercised"
    return "same" if on_following == "equivalent" else "unsure"


def _slip(with_rule: Marks, without_rule: Marks) -> float | None:
    """How much less often it was followed without the rule. None if too few prompts show that."""
    found = estimate(with_rule.applicable(), without_rule.applicable())
    return -(found.difference or 0) if len(found.prompts) >= FEWEST_EXERCISES else None
