"""Each part's effect in the screening, the advice that follows, and which parts to propose for dropping."""

from collections import defaultdict
from typing import Any

from bench.analysis.inference.family import compare_family
from bench.analysis.summary.ablation import Advice, Conduct, RuleEffect
from bench.analysis.summary.experiment import Comparison
from bench.designs.ablation import rule_compliance
from bench.designs.ablation.runs import AblationRuns
from bench.experiment.model import AblationUnit, Confirmation
from bench.instructions.markdown import estimated_tokens
from bench.stats.power import samples_to_confirm
from bench.text import listing, short_path

WHY: dict[str, str] = {
    "pinned": "you pinned it",
    "structural": "it holds an import or half a pair of tags",
    "not judged": "no judge checked that a prompt exercised it",
    "not exercised": "too few prompts exercised it",
    "differs": "the agent behaved differently without it",
    "unsure": "the runs don't show that the agent behaved the same without it",
}
NOT_CONFIRMED_YET = "it may be needless, but nothing is confirmed yet"


def rule_effects(runs: AblationRuns) -> list[RuleEffect]:
    """Test every part. The first metric's comparisons are one family, and all the rest another."""
    first, *others = runs.ablation.metrics
    by_part: dict[int, list[Comparison]] = defaultdict(list)
    for family in ([first], others):
        contrasts = [contrast for metric in family for contrast in runs.screened[metric].contrasts]
        comparisons = compare_family(contrasts, runs.metric_goals)
        for index, comparison in zip(runs.ablation.screened * len(family), comparisons, strict=True):
            comparison.variant = runs.ablation.units[index].title
            by_part[index].append(comparison)
    return [_rule(runs, unit, by_part[index]) for index, unit in enumerate(runs.ablation.units)]


def _rule(runs: AblationRuns, unit: AblationUnit, comparisons: list[Comparison]) -> RuleEffect:
    document = runs.ablation.documents[unit.path]
    place = {
        "file": short_path(document.origin) if document.origin else unit.path,
        "lines": [line + 1 for line in unit.lines],
        "tokens": estimated_tokens(unit.text),
    }
    about: dict[str, Any] = unit.model_dump(include={"text", "title", "section"}) | place
    if unit.held:
        return RuleEffect(**about, verdict=unit.held, why=WHY[unit.held])
    compliance = runs.compliance["screening"]
    its_conduct = rule_compliance.conduct_of(unit.keys, compliance)
    advice, why = _advise(runs, unit, comparisons, its_conduct)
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


def _advise(
    runs: AblationRuns, unit: AblationUnit, comparisons: list[Comparison], its_conduct: Conduct
) -> tuple[Advice, str]:
    def labels(some: list[Comparison]) -> str:
        return listing(runs.metric_goals.info(one.metric).label for one in some)

    changed = [one for one in comparisons if one.is_real]
    harms = [(one, runs.metric_goals.harm(one, one.difference or 0) or 0) for one in changed]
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
    if runs.is_too_capped("screening"):
        return "keep", "too many runs were capped to tell"
    unknown = labels([one for one in comparisons if one.verdict == "inconclusive"])
    if unknown:
        return "keep", f"it is inconclusive on {unknown}"
    if its_conduct in WHY:
        return "keep", WHY[its_conduct]
    return ("keep", "another rule cites it by number") if unit.is_cited else ("wait", NOT_CONFIRMED_YET)


def propose(runs: AblationRuns) -> Confirmation | None:
    dropped = [index for index, rule in enumerate(rule_effects(runs)) if rule.is_candidate]
    if not dropped:
        return None
    tolerances = [found.tolerance for found in runs.screened.values()]
    tolerances.append(rule_compliance.tolerance_of(runs.keys_of(dropped), runs.compliance["screening"]))
    samples, power = samples_to_confirm(tolerances)
    margins = {metric: found.tolerance.margin for metric, found in runs.screened.items()}
    return Confirmation(dropped=dropped, samples=samples, power=power, margins=margins)
