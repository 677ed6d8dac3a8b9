"""Each rule's effect in an ablation batch, which rules can go, and whether the pruned file held up."""

import math
from collections import Counter, defaultdict
from collections.abc import Iterator
from dataclasses import replace
from functools import cached_property
from typing import Any

import numpy as np

from bench.analysis.inference.contrast import Contrast
from bench.analysis.inference.family import compare_family
from bench.analysis.judge.compliance import COMPLIANCE_GOALS, Compliance
from bench.analysis.run_notes import RunNotes
from bench.analysis.scores.arrays import MetricScores, Units
from bench.analysis.scores.from_batch import Scorer
from bench.analysis.scores.goals import MetricGoals
from bench.analysis.summary.ablation import AblationSummary, Advice, Conduct, ConfirmationSummary, RuleEffect
from bench.analysis.summary.base import SpendSummary
from bench.analysis.summary.experiment import Comparison
from bench.designs.ablation import rule_compliance
from bench.designs.ablation.contrasts import Screened, screen
from bench.designs.ablation.schedule import every_run
from bench.experiment.model import PRUNED, WHOLE, AblationUnit, Confirmation
from bench.instructions.markdown import estimated_tokens
from bench.judging.judgements import state_of
from bench.stats.paired import Scores
from bench.stats.power import samples_to_confirm
from bench.text import count, listing, short_path

MAX_CAPPED = 0.1  # of the runs
WHY: dict[str, str] = {
    "pinned": "you pinned it",
    "structural": "it holds an import or half a pair of tags",
    "not judged": "no judge checked that a prompt exercised it",
    "not exercised": "too few prompts exercised it",
    "differs": "the agent behaved differently without it",
    "unsure": "the runs don't show that the agent behaved the same without it",
}
WHY_CANDIDATE = {
    None: "it may be needless, but nothing is confirmed yet",
    "unfinished": "it may be needless, but nothing is confirmed yet",
    "equivalent": "nothing changed without it, and fresh runs confirmed that",
    "different": "it looked needless alone, but the agent behaved differently without all such parts",
    "inconclusive": "it looked needless, but fresh runs didn't confirm that",
}


class Screening:
    def __init__(self, scorer: Scorer) -> None:
        self.batch = scorer.batch
        self.experiment = scorer.batch.experiment
        assert self.experiment.ablation
        self.ablation = self.experiment.ablation
        self.metric_goals = MetricGoals.of(self.experiment.scoring)
        self.units = Units(self.experiment.prompts, self.metric_goals.clusters)
        self.runs: Counter[str] = Counter()
        self.states: Counter[tuple[str, str]] = Counter()
        self.capped: Counter[str] = Counter()
        self.run_notes = RunNotes()
        self.compliance = {"screening": Compliance(self.units), "confirmation": Compliance(self.units)}
        self._values: dict[str, dict[tuple[str, str], list[float]]] = defaultdict(lambda: defaultdict(list))
        for run, scores in scorer:
            stage = _stage_of(run.variant)
            rulings = scorer.rulings(run)
            self.runs[stage] += 1
            self.run_notes.add(run, (result for _, result in scorer.checked(run)), stage)
            self.states[stage, state_of(rulings)] += 1
            self.capped[stage] += run.ending != "completed"
            self.compliance[stage].add("", run.prompt, rulings, self._keys_on(run.variant))
            for metric in scores.values.keys() & self.ablation.metrics:
                self._values[metric][run.variant, run.prompt].append(scores.values[metric])
        self._started = scorer.started(every_run(self.experiment) if self.ablation.given_up else None)
        self.screened = {metric: self._screen(metric) for metric in self.ablation.metrics}
        self.planned = Counter(_stage_of(planned_run.variant) for planned_run in self.batch.plan)

    def _off(self, variant: str) -> list[int]:
        return self.ablation.rows[variant].off if variant != WHOLE else []

    def _keys_on(self, variant: str) -> set[str]:
        off = set(self._off(variant))
        return {key for index, unit in enumerate(self.ablation.units) if index not in off for key in unit.keys}

    def _scores(self, metric: str, cells: list[tuple[str, str]]) -> Scores:
        """Gather the runs of these variants on these prompts."""
        values = [self._values[metric].get(cell, []) for cell in cells]
        prompts = np.array([self.units.prompts[prompt] for _, prompt in cells], np.intp)
        scored = np.array([len(some) for some in values], np.intp)
        started = np.array([self._started[cell] for cell in cells], np.intp)
        flat = np.array([value for some in values for value in some], float)
        return Scores(np.repeat(prompts, scored), flat, np.repeat(prompts, np.maximum(started - scored, 0)))

    def _screen(self, metric: str) -> Screened:
        cells = [cell for cell in self._started if _stage_of(cell[0]) == "screening"]  # one run each
        parts = self.ablation.screened
        switches = np.array([np.isin(parts, self._off(row), invert=True) for row, _ in cells], bool)
        switches = switches.reshape(-1, len(parts))
        is_scored = np.array([cell in self._values[metric] for cell in cells], bool)
        column = MetricScores(
            metric, self.metric_goals.info(metric), {"screening": self._scores(metric, cells)}, self.units
        )
        return screen(column, switches[is_scored], switches[~is_scored], self.metric_goals)

    @cached_property
    def rules(self) -> list[RuleEffect]:
        """The first metric's comparisons are one family, and all the rest another."""
        first, *others = self.ablation.metrics
        by_part: dict[int, list[Comparison]] = defaultdict(list)
        for family in ([first], others):
            contrasts = [contrast for metric in family for contrast in self.screened[metric].contrasts]
            comparisons = compare_family(contrasts, self.metric_goals)
            for index, comparison in zip(self.ablation.screened * len(family), comparisons, strict=True):
                comparison.variant = self.ablation.units[index].title
                by_part[index].append(comparison)
        return [self._rule(unit, by_part[index]) for index, unit in enumerate(self.ablation.units)]

    def _rule(self, unit: AblationUnit, comparisons: list[Comparison]) -> RuleEffect:
        document = self.ablation.documents[unit.path]
        place = {
            "file": short_path(document.origin) if document.origin else unit.path,
            "lines": [line + 1 for line in unit.lines],
            "tokens": estimated_tokens(unit.text),
        }
        about: dict[str, Any] = unit.model_dump(include={"text", "title", "section"}) | place
        if unit.held:
            return RuleEffect(**about, verdict=unit.held, why=WHY[unit.held])
        compliance = self.compliance["screening"]
        its_conduct = rule_compliance.conduct_of(unit.keys, compliance)
        advice, why = self._advise(unit, comparisons, its_conduct)
        return RuleEffect(
            **about,
            **comparisons[0].model_dump(include={"difference", "ci_low", "ci_high", "p_adjusted", "verdict"}),
            comparisons=comparisons,
            conduct=its_conduct,
            followed_with=compliance.followed(unit.keys, is_loaded=True),
            followed_without=compliance.followed(unit.keys, is_loaded=False),
            is_candidate=advice == "wait",
            advice=advice,
            why=why,
        )

    def _advise(self, unit: AblationUnit, comparisons: list[Comparison], its_conduct: Conduct) -> tuple[Advice, str]:
        def labels(some: list[Comparison]) -> str:
            return listing(self.metric_goals.info(one.metric).label for one in some)

        changed = [one for one in comparisons if one.is_real]
        harms = [(one, self.metric_goals.harm(one, one.difference or 0) or 0) for one in changed]
        worse = labels([one for one, harm in harms if harm > 0])
        better = labels([one for one, harm in harms if harm < 0])
        if worse and better:
            return "review", f"it makes {worse} worse and {better} better, so weigh one against the other"
        if worse and its_conduct == "differs":
            return "review", f"it makes {worse} worse, so keep it only if what it asks for is worth that"
        if worse:
            return "review", f"it makes {worse} worse, so try removing or rewording it"
        if changed:
            return "keep", f"it improves {better}" if better else f"it changes {labels(changed)}"
        if its_conduct == "differs":
            return "keep", WHY[its_conduct]
        if self._is_too_capped("screening"):
            return "keep", "too many runs were capped to tell"
        if unknown := labels([one for one in comparisons if one.verdict == "inconclusive"]):
            return "keep", f"it is inconclusive on {unknown}"
        if its_conduct in WHY:
            return "keep", WHY[its_conduct]
        return ("keep", "another rule cites it by number") if unit.is_cited else ("wait", WHY_CANDIDATE[None])

    def _is_too_capped(self, stage: str) -> bool:
        """Replies that were all cut off at the same point look alike, whatever the rules."""
        return self.capped[stage] > MAX_CAPPED * self.runs[stage]

    def _keys_of(self, parts: list[int]) -> list[str]:
        return [key for index in parts for key in self.ablation.units[index].keys]

    def proposal(self) -> Confirmation | None:
        dropped = [index for index, rule in enumerate(self.rules) if rule.is_candidate]
        if not dropped:
            return None
        tolerances = [found.tolerance for found in self.screened.values()]
        tolerances.append(rule_compliance.tolerance_of(self._keys_of(dropped), self.compliance["screening"]))
        samples, power = samples_to_confirm(tolerances)
        margins = {metric: found.tolerance.margin for metric, found in self.screened.items()}
        return Confirmation(dropped=dropped, samples=samples, power=power, margins=margins)

    def _confirming_contrast(self, metric: str, planned_margin: float) -> Contrast:
        scores = {
            variant: self._scores(metric, [(variant, prompt) for prompt in self.experiment.prompts])
            for variant in (WHOLE, PRUNED)
        }
        column = MetricScores(metric, self.metric_goals.info(metric), scores, self.units)
        # Cost, tokens and time go by a share of the whole file's own mean, as in any report.
        margin = None if column.about.is_spend else planned_margin
        return replace(Contrast.between(PRUNED, column, [WHOLE], [PRUNED]), margin=margin)

    def confirmation(self) -> ConfirmationSummary | None:
        planned = self.ablation.confirmation
        if planned is None:
            return None
        contrasts = [self._confirming_contrast(metric, margin) for metric, margin in planned.margins.items()]
        comparisons = compare_family(contrasts, self.metric_goals)
        # Rules that each stand in for the other all look needless, until they go together.
        compliance = self.compliance["confirmation"]
        [pooled] = compare_family(
            [rule_compliance.pooled_contrast(self._keys_of(planned.dropped), compliance)], COMPLIANCE_GOALS
        )
        pooled.variant = PRUNED
        pooled.prompts = pooled.units
        dropped = [self.ablation.units[index] for index in planned.dropped]
        drops = [
            (unit.title, rule_compliance.drop_in_following(key, compliance)) for unit in dropped for key in unit.keys
        ]
        broken = list(dict.fromkeys(title for title, drop in drops if drop and drop > rule_compliance.MARGIN / 2))
        unchecked = list(dict.fromkeys(title for title, drop in drops if drop is None))

        verdicts = {
            comparison.verdict for comparison in (*comparisons, pooled) if not _is_real_but_harmless(comparison)
        }
        verdict: Any = "equivalent"
        if self._unfinished("confirmation"):
            verdict = "unfinished"
        elif verdicts & {"higher", "lower"}:
            verdict = "different"
        elif "inconclusive" in verdicts or broken or unchecked or self._is_too_capped("confirmation"):
            verdict = "inconclusive"
        return ConfirmationSummary(
            runs=self.runs["confirmation"],
            planned_runs=self.planned["confirmation"],
            samples=planned.samples,
            power=planned.power,
            comparisons=comparisons,
            compliance=pooled,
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
        confirmation = self.confirmation()
        interim = self._unfinished("confirmation" if confirmation else "screening")
        if not (confirmation or interim) and any(rule.is_candidate for rule in self.rules):
            interim = "the confirmation hasn't started"
        rules = [self._after_confirmation(index, confirmation) for index in range(len(self.rules))]
        return AblationSummary(
            name=self.experiment.name,
            id=self.batch.id,
            simulated=self.batch.header.simulated,
            by=self.ablation.by,
            interim=interim,
            runs=self.runs.total(),
            screening_runs=self.runs["screening"],
            prompts=len(self.experiment.prompts),
            metrics={metric: self.metric_goals.summary_of(metric) for metric in self.ablation.metrics},
            margins={metric: found.tolerance.margin or None for metric, found in self.screened.items()},
            rules=rules,
            confirmation=confirmation,
            is_judged=self.experiment.scoring.judge.compliance,
            spend=SpendSummary.of(self.batch.attempts()),
            notes=list(self._notes()),
        )

    def _after_confirmation(self, index: int, confirmation: ConfirmationSummary | None) -> RuleEffect:
        """Advise dropping only what the confirmation tested and bore out."""
        rule = self.rules[index]
        planned = self.ablation.confirmation
        if not (planned and confirmation):
            return rule
        if index not in planned.dropped:
            untested = {"is_candidate": False, "advice": "keep", "why": "the confirmation didn't test dropping it"}
            return rule.model_copy(update=untested) if rule.is_candidate else rule
        advice = {"equivalent": "drop", "unfinished": "wait"}.get(confirmation.verdict, "keep")
        why = WHY_CANDIDATE[confirmation.verdict]
        return rule.model_copy(update={"is_candidate": True, "drop": advice == "drop", "advice": advice, "why": why})

    def _notes(self) -> Iterator[str]:
        yield from (f"{WHOLE}: {note}." for note in self.experiment.variants[WHOLE].notes)
        yield from self.run_notes.lines()
        if capped := self.capped.total():
            yield f"{capped:,} of {count(self.runs.total(), 'run')} were capped, and scored as is."
        if unusable := sum(runs for (_, state), runs in self.states.items() if state == "unusable"):
            yield f"The judge gave no usable reply for {count(unusable, 'run')}. Those scores are missing, not low."
        if given_up := len(self.ablation.given_up):
            yield f"It went without {count(given_up, 'run')} that kept failing."
        for metric in (metric for metric, found in self.screened.items() if self.runs and not found.tolerance.margin):
            label = self.metric_goals.info(metric).label
            yield f"Nothing else varied in {label}, so equivalence needs your own margin."


def _stage_of(variant: str) -> str:
    return "confirmation" if variant in (WHOLE, PRUNED) else "screening"


def _is_real_but_harmless(comparison: Comparison) -> bool:
    """A shorter file always saves a few tokens, which mustn't count against it."""
    return comparison.is_real and max(map(abs, comparison.bounds or [math.inf])) < (comparison.margin or 0)
