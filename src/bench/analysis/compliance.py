"""Each rule's compliance in the runs that had it loaded, and in those that didn't."""

from collections import defaultdict
from collections.abc import Collection, Iterable
from dataclasses import dataclass, field
from functools import reduce
from typing import Any

import numpy as np

from bench.analysis.judge_summary import RuleRecord, Share
from bench.experiment.rules import Rule
from bench.judging.panel import Ruling
from bench.judging.questions import RULES, UNDECIDED
from bench.stats.comparison import Estimate, Scores, estimate
from bench.stats.verdict import decide

MOSTLY = 0.8


@dataclass
class Marks:
    """For the runs on one side of a rule: 1 followed, 0 violated, or undecided."""

    prompts: list[int] = field(default_factory=list)
    values: list[float] = field(default_factory=list)

    @classmethod
    def joined(cls, some: Iterable["Marks"]) -> "Marks":
        return reduce(lambda a, b: cls(a.prompts + b.prompts, a.values + b.values), some)

    def applicable(self) -> Scores:
        applies = np.array(self.values) != UNDECIDED
        return Scores(np.array(self.prompts, np.intp)[applies], np.array(self.values)[applies])

    def violations(self) -> Scores:
        return Scores(np.array(self.prompts, np.intp), (np.array(self.values) == 0).astype(float))

    def followed(self) -> Share | None:
        means = self.applicable().prompt_means()
        return Share.among(float(means.mean()), len(means)) if len(means) else None


class Compliance:
    def __init__(self) -> None:
        self.marks: dict[tuple[str, bool], Marks] = defaultdict(Marks)  # by rule, and whether it was loaded
        self._loaded: dict[str, set[str]] = defaultdict(set)  # by variant
        self._disputed: set[str] = set()
        self._violations: dict[str, str] = {}
        self._prompts: dict[str, int] = {}

    def add(self, variant: str, prompt: str, rulings: Iterable[Ruling], loaded: Collection[str]) -> None:
        self._loaded[variant].update(loaded)
        for ruling in rulings:
            if ruling.item.kind is RULES and (score := ruling.score) is not None:
                marks = self.marks[key := ruling.item.name, key in loaded]
                marks.prompts.append(self._prompts.setdefault(prompt, len(self._prompts)))
                marks.values.append(score)
                self._disputed |= {key} if score == UNDECIDED and ruling.dissent else set()
                if score == 0 and key in loaded and not (opinion := ruling.agreeing[0]).is_misquoted:
                    self._violations[key] = self._violations.get(key) or opinion.evidence

    def records(self, rules: Collection[Rule]) -> list[RuleRecord]:
        judged = {key for key, _ in self.marks}
        rules = [rule for rule in rules if rule.key in judged]
        records = []
        for rule, finding in zip(rules, decide([(self._effect(rule), None) for rule in rules]), strict=True):
            with_rule, without_rule = (self.marks[rule.key, side].followed() for side in (True, False))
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

    def _effect(self, rule: Rule) -> Estimate:
        return estimate(*(self.marks[rule.key, side].applicable() for side in (False, True)), counted=True)


def _verdict(difference: str, with_rule: Share | None, without_rule: Share | None) -> Any:
    def is_usual(share: Share | None) -> bool:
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
