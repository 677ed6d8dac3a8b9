"""Each rule's compliance in the runs that had it loaded, and in those that didn't."""

from collections import defaultdict
from collections.abc import Collection, Iterable, Sequence
from dataclasses import dataclass, field
from typing import Any

import numpy as np

from bench.analysis.inference.contrast import Contrast
from bench.analysis.inference.family import compare_family
from bench.analysis.scores.arrays import MetricScores, Units
from bench.analysis.scores.goals import MetricGoals
from bench.analysis.summary.judge import Proportion, RuleRecord
from bench.experiment.metric_info import MetricInfo
from bench.instructions.rules import Rule
from bench.judging.panel import PanelResult
from bench.judging.questions import RULES, UNDECIDED
from bench.stats.paired import Scores, pair

COMPLIANCE = "judge.compliance"
ABOUT_COMPLIANCE = MetricInfo("share of rules followed", "higher", scale=(0, 1))
COMPLIANCE_GOALS = MetricGoals(known={COMPLIANCE: ABOUT_COMPLIANCE})
MOSTLY = 0.8


@dataclass
class ComplianceScores:
    """For the runs on one side of a rule: 1 followed, 0 violated, or undecided."""

    prompts: list[int] = field(default_factory=list)
    values: list[float] = field(default_factory=list)

    def applicable(self) -> Scores:
        applies = np.array(self.values) != UNDECIDED
        return Scores(np.array(self.prompts, np.intp)[applies], np.array(self.values)[applies])

    def violations(self) -> Scores:
        return Scores(np.array(self.prompts, np.intp), (np.array(self.values) == 0).astype(float))


class Compliance:
    def __init__(self, units: Units) -> None:
        self.units = units
        self.scores: dict[tuple[str, bool], ComplianceScores] = defaultdict(
            ComplianceScores
        )  # by rule, and whether it was loaded
        self._loaded: dict[str, set[str]] = defaultdict(set)  # by variant
        self._disputed: set[str] = set()
        self._violations: dict[str, str] = {}

    def add(self, variant: str, prompt: str, panel_results: Iterable[PanelResult], loaded: Collection[str]) -> None:
        self._loaded[variant].update(loaded)
        for result in panel_results:
            if result.item.kind is RULES and result.score is not None:
                self._add_result(result, result.score, prompt, is_loaded=result.item.name in loaded)

    def _add_result(self, result: PanelResult, score: float, prompt: str, *, is_loaded: bool) -> None:
        key = result.item.name
        self.scores[key, is_loaded].prompts.append(self.units.prompts[prompt])
        self.scores[key, is_loaded].values.append(score)
        if score == UNDECIDED and result.dissent:
            self._disputed.add(key)
        if score == 0 and is_loaded and not self._violations.get(key) and not result.agreeing[0].is_misquoted:
            self._violations[key] = result.agreeing[0].evidence

    def followed(self, keys: Iterable[str], is_loaded: bool) -> Proportion | None:
        """Return how often these rules were followed, of the runs in which they applied."""
        parts = [self.scores[key, is_loaded].applicable() for key in keys]
        runs = Scores(np.concatenate([one.prompts for one in parts]), np.concatenate([one.values for one in parts]))
        means = pair([runs], [runs], self.units.of_prompt).after
        return Proportion.among(float(means.mean()), len(means)) if len(means) else None

    def effect_on_following(self, key: str) -> Contrast:
        """Contrast the runs with the rule and those without it, among those in which it applied."""
        return _contrast(self.scores[key, False].applicable(), self.scores[key, True].applicable(), self.units)

    def effect_on_breaking(self, key: str) -> Contrast:
        """Contrast how often it was broken among all runs, since a rule can also change whether it applies."""
        return _contrast(self.scores[key, False].violations(), self.scores[key, True].violations(), self.units)

    def pooled_effect_of_dropping(self, keys: Sequence[str]) -> Contrast:
        """Pair each rule on each prompt, and then average a prompt's rules, since they may lapse together."""
        size = len(self.units.prompts)
        cells = [f"{index} {prompt}" for index in range(len(keys)) for prompt in self.units.prompts]
        units = Units(cells, {cell: str(self.units.of_prompt[number % size]) for number, cell in enumerate(cells)})

        def side(is_loaded: bool) -> Scores:
            parts = [self.scores[key, is_loaded].applicable() for key in keys]
            numbers = [index * size + one.prompts for index, one in enumerate(parts)]
            return Scores(np.concatenate(numbers), np.concatenate([one.values for one in parts]))

        return _contrast(side(True), side(False), units)

    def records(self, rules: Collection[Rule]) -> list[RuleRecord]:
        judged = {key for key, _ in self.scores}
        rules = [rule for rule in rules if rule.key in judged]
        records = []
        findings = compare_family([self.effect_on_following(rule.key) for rule in rules], COMPLIANCE_GOALS)
        for rule, finding in zip(rules, findings, strict=True):
            with_rule = self.followed([rule.key], is_loaded=True)
            without_rule = self.followed([rule.key], is_loaded=False)
            loaded_by = [name for name, keys in self._loaded.items() if rule.key in keys]
            beside = set().union(*(self._loaded[name] for name in loaded_by))
            # A variant with rules of its own may have this one in other words.
            is_truly_without = any(keys <= beside for name, keys in self._loaded.items() if name not in loaded_by)
            verdict = _verdict(finding.verdict, with_rule, without_rule if is_truly_without else None)
            is_contested = without_rule or rule.key in self._disputed
            records.append(
                RuleRecord(
                    text=f"{rule.lead_in} {rule.text}".strip(),
                    section=rule.heading,
                    loaded_by=loaded_by,
                    with_rule=with_rule,
                    without_rule=without_rule,
                    p_adjusted=finding.p_adjusted,
                    verdict="unclear" if verdict == "not exercised" and is_contested else verdict,
                    violation=self._violations.get(rule.key, ""),
                )
            )
        return records


def _contrast(before: Scores, after: Scores, units: Units) -> Contrast:
    column = MetricScores(COMPLIANCE, ABOUT_COMPLIANCE, {"before": before, "after": after}, units)
    return Contrast("", column, [before], [after])


def _verdict(difference: str, with_rule: Proportion | None, without_rule: Proportion | None) -> Any:
    def is_usual(share: Proportion | None) -> bool:
        return share is not None and share.value >= MOSTLY and share.low > 0.5

    if not (with_rule or without_rule):
        return "not exercised"
    if difference in ("higher", "lower"):
        return "works" if difference == "higher" else "backfires"
    if with_rule and with_rule.high < 0.5:
        return "ignored"
    if is_usual(without_rule) and (with_rule is None or is_usual(with_rule)):
        return "followed anyway"
    return "followed" if is_usual(with_rule) else "unclear"
