"""Whether the agent keeps to a rule as well without it as with it."""

from collections.abc import Sequence
from dataclasses import replace
from statistics import fmean

from bench.analysis.inference.contrast import Contrast
from bench.analysis.inference.family import compare_family
from bench.analysis.judge.compliance import COMPLIANCE_GOALS, Compliance
from bench.analysis.summary.ablation import Conduct
from bench.stats.estimators import PairedProportions
from bench.stats.power import Sizing, Tolerance

MARGIN = 0.2  # in the share of runs that follow a rule
MIN_EXERCISES = 3  # prompts
UNITS_TO_CONFIRM = Sizing(PairedProportions(), spread=0).units_for_equivalence(MARGIN)  # if all are ties
WORST_FIRST: list[Conduct] = ["not judged", "differs", "not exercised", "unsure", "no less", "same"]


def conduct_of(keys: Sequence[str], compliance: Compliance) -> Conduct:
    """Return the worst conduct among a part's rules."""
    return min((_conduct(key, compliance) for key in keys), key=WORST_FIRST.index)


def _conduct(key: str, compliance: Compliance) -> Conduct:
    with_rule = compliance.scores[key, True].values
    without_rule = compliance.scores[key, False].values
    if not (with_rule and without_rule):
        return "not judged"
    [following] = compare_family([replace(compliance.effect_on_following(key), margin=MARGIN)], COMPLIANCE_GOALS)
    [breaking] = compare_family([compliance.effect_on_breaking(key)], COMPLIANCE_GOALS)
    is_a_guard = 0 in without_rule and 0 not in with_rule  # never broken with it, and at least once without
    if following.is_real or breaking.is_real or is_a_guard:
        return "differs"
    if following.units < MIN_EXERCISES:
        return "not exercised"
    if following.verdict == "equivalent":
        return "same"
    return "no less" if max(following.by_prompt.values()) <= 0 else "unsure"


def drop_in_following(key: str, compliance: Compliance) -> float | None:
    """Return how much less often a rule was followed without it. None if too few prompts show that."""
    found = compliance.effect_on_following(key).estimate()
    return found.difference if len(found.pairs.units) >= MIN_EXERCISES else None


def pooled_contrast(keys: Sequence[str], compliance: Compliance) -> Contrast:
    return replace(compliance.pooled_effect_of_dropping(keys), margin=MARGIN)


def tolerance_of(keys: Sequence[str], compliance: Compliance) -> Tolerance:
    """Say what a confirmation must show of these rules, going by the screening's runs."""
    units = len(pooled_contrast(keys, compliance).estimate().pairs.units)
    noise = fmean(compliance.scores[key, True].applicable().noise() or 0 for key in keys) / len(keys)
    return Tolerance(PairedProportions(), MARGIN, noise, units)
