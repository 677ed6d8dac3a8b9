"""What a batch will cost and what it could detect: from a pilot where there is one, and else from assumptions."""

import math
from collections import Counter, defaultdict
from collections.abc import Mapping
from dataclasses import dataclass
from statistics import fmean

import numpy as np

from bench.agents.prices import cost_of
from bench.analysis.inference.contrast import Contrast
from bench.analysis.scores.arrays import EVEN, ScoreArrays
from bench.analysis.scores.from_batch import Scorer
from bench.analysis.scores.goals import MetricGoals
from bench.analysis.scores.table import score_table
from bench.experiment.metric_info import info_of
from bench.experiment.model import Experiment, Prompt, Variant
from bench.instructions.markdown import estimated_tokens
from bench.judging.jobs import calls_for
from bench.judging.panel import aggregate
from bench.judging.question_set import QuestionSet
from bench.stats.estimate import Estimator
from bench.stats.estimators import PairedProportions, PairedT
from bench.stats.power import Variation
from bench.store.batch import Batch
from bench.store.records import Tokens
from bench.store.spend import Spend

MIN_TO_MEASURE = 5  # runs or pairs
# Without a pilot: each turn's model calls, and what each adds.
CALLS_WITHOUT_TOOLS, CALLS_WITH_TOOLS, CALLS_IN_A_WORKSPACE = 1, 2, 8
OUTPUT_TOKENS, TOOL_RESULT_TOKENS, SECONDS = 500, 1500, 12
JUDGE_TOKENS_PER_ANSWER, JUDGE_SECONDS = 70, 6


@dataclass(frozen=True)
class CostEstimate:
    calls: int
    usd: float | None
    seconds: float  # if made one after another
    is_measured: bool


class Pilot:
    """An earlier batch's costs and spreads. Its means stay unread, so planning is no look at the results."""

    def __init__(self, batch: Batch) -> None:
        self.batch, self.metric_goals = batch, MetricGoals.of(batch.scoring)
        self.by_model: dict[str, list[tuple[str, float | None, float]]] = defaultdict(list)  # per turn
        scores, experiment = [], batch.experiment
        for run, values in Scorer(batch):
            scores.append(values)
            turns, model = len(run.turns) or 1, experiment.variant(run.variant).agent.model
            self.by_model[model].append(
                (run.variant, run.cost_usd and run.cost_usd / turns, values.values["seconds"] / turns)
            )
        self.runs, self.variants = len(scores), list(dict.fromkeys(one.variant for one in scores))
        self.columns = ScoreArrays(score_table(scores), batch.scoring.baseline, self.metric_goals, {})
        self.judges: dict[str | None, Spend] = defaultdict(Spend)
        for attempt in (one for one in batch.attempts() if one.kind == "judge" and one.state == "done"):
            self.judges[attempt.judge].add(attempt.cost_usd)

    def per_turn(self, variant: Variant) -> tuple[float | None, float] | None:
        """Dollars and seconds, of this variant or else of others on its model."""
        runs = self.by_model.get(variant.agent.model, [])
        if not (runs := [run for run in runs if run[0] == variant.name] or runs):
            return None
        costs = [cost for _, cost, _ in runs if cost is not None]
        return (fmean(costs) if costs else None), fmean(seconds for _, _, seconds in runs)

    def variation(self, metric: str) -> tuple[Variation, int] | None:
        """With the number of pairs that it was measured on; 0 if only the runs' own spread is known."""
        column = self.columns[metric]
        scores = [column.of(name) for name in self.variants]
        noises = [noise for one in scores if len(one.values) and (noise := one.noise()) is not None]
        estimates = [
            Contrast.between(name, column, [self.columns.baseline], [name]).estimate() for name in self.variants
        ]
        # Ties show only that differences are rare, not how they would spread if a variant had an effect.
        found = [one for one in estimates if np.count_nonzero(one.pairs.differences) >= MIN_TO_MEASURE]
        if any(one.pooled_sd and one.spread for one in found):
            sd = math.sqrt(fmean(one.pooled_sd**2 for one in found))
            spread = math.sqrt(fmean(one.spread**2 for one in found))
            noise = fmean(noises) / (2 if column.about.source == "win" else 1) if noises else None
            variation = Variation.measured(sd, spread, fmean(one.pairs.samples for one in found), noise)
            return variation, min(len(one.pairs.units) for one in found)
        varied = [one for one in scores if np.count_nonzero(one.values != np.median(one.values)) >= MIN_TO_MEASURE]
        variances = [one.values.var(ddof=1) for one in varied]
        return (Variation.usual(float(np.sqrt(fmean(variances)))), 0) if any(variances) else None


def usual_variation(metric: str, metric_goals: MetricGoals) -> Variation | None:
    if info_of(metric).source == "win":  # a win is already a difference
        return Variation.measured(0.45, 0.45, 1, None)
    if scale := metric_goals.info(metric).scale:
        return Variation.usual((scale[1] - scale[0]) / (2 if scale == (0, 1) else 4))
    usual_sd = info_of(metric).usual_sd
    return Variation.usual(usual_sd) if usual_sd else None


def usual_estimator(metric: str, metric_goals: MetricGoals) -> Estimator:
    """Guess the estimator that the report will use, before there is a score to choose it by."""
    if info_of(metric).source == "win":
        return PairedProportions(limit=EVEN)
    if info_of(metric).is_pass_or_fail:
        return PairedProportions()
    about = metric_goals.info(metric)
    is_in_whole_steps = about.counted and about.scale != (0, 1)
    return PairedT(float(is_in_whole_steps), about.scale[1] - about.scale[0] if about.scale else math.inf)


def _calls(variant: Variant, prompt: Prompt) -> int:
    if variant.agent.traits.is_direct or variant.agent.tools == []:
        return CALLS_WITHOUT_TOOLS
    return min(CALLS_IN_A_WORKSPACE if prompt.workspace or prompt.files else CALLS_WITH_TOOLS, prompt.limits.max_turns)


def _assumed_run(variant: Variant, prompt: Prompt, opening_tokens: int) -> tuple[float | None, float]:
    """Claude Code caches all that it has sent before. The messages agent doesn't."""
    tokens, sent, new, calls = Tokens(), 0, opening_tokens, _calls(variant, prompt)
    for turn in prompt.turns:
        new += estimated_tokens(turn)
        for call in range(calls):
            tokens.cache_read, tokens.cache_write = tokens.cache_read + sent, tokens.cache_write + new
            sent, new = sent + new, OUTPUT_TOKENS + TOOL_RESULT_TOKENS * (call < calls - 1)
    tokens.output = OUTPUT_TOKENS * calls * len(prompt.turns)
    if variant.agent.traits.is_direct:
        tokens = Tokens(input=tokens.sent, output=tokens.output)
    return cost_of(
        tokens, variant.agent.model, variant.agent.price, base_url=variant.agent.base_url
    ), SECONDS * calls * len(prompt.turns)


def estimate_runs(
    experiment: Experiment, runs: Mapping[tuple[str, str], int], opening_tokens: Mapping[str, int], pilot: Pilot | None
) -> CostEstimate:
    """`runs` is by variant and prompt."""
    measured = {name: pilot and pilot.per_turn(variant) for name, variant in experiment.variants.items()}
    spend, seconds = Spend(), 0.0
    for (name, prompt_id), number in runs.items():
        prompt = experiment.prompts[prompt_id]
        cost, time = _assumed_run(experiment.variants[name], prompt, opening_tokens[name])
        if per_turn := measured[name]:
            cost, time = per_turn[0] and per_turn[0] * len(prompt.turns), per_turn[1] * len(prompt.turns)
        spend.add(cost and cost * number)
        seconds += time * number
    is_measured = all(measured[name] for name, _ in runs)
    return CostEstimate(sum(runs.values()), None if spend.unpriced else spend.usd, seconds, is_measured)


def estimate_judging(experiment: Experiment, runs: Mapping[tuple[str, str], int], pilot: Pilot | None) -> CostEstimate:
    """Without any debate."""
    question_set, scoring = QuestionSet.of(experiment), experiment.scoring
    cases: Counter[tuple[str, int]] = Counter()
    for (name, prompt), number in runs.items():
        cases.update({(prompt, 1): number, (prompt, 2): 2 * number * (name != scoring.baseline)})
    spend, calls, is_measured = Spend(), 0, True
    for (prompt, sides), number in cases.items():
        items = question_set.items(prompt, sides) if number else []
        shown = _calls(experiment.variants[scoring.baseline], experiment.prompts[prompt]) * len(
            experiment.prompts[prompt].turns
        )
        for call in calls_for(
            [need for item in items for need in aggregate(item, scoring.judge.members, 0, lambda _: None).needs]
        ):
            judge, asked = (
                call[0].judge,
                estimated_tokens(call[0].item.kind.instructions + "".join(n.item.text for n in call)),
            )
            tokens = Tokens(input=asked + sides * shown * 2 * OUTPUT_TOKENS, output=JUDGE_TOKENS_PER_ANSWER * len(call))
            known = pilot.judges[judge.name] if pilot else Spend()
            cost = (
                known.usd / known.priced
                if known.priced
                else cost_of(tokens, judge.agent.model, judge.agent.price, base_url=judge.agent.base_url)
            )
            spend.add(cost and cost * number)
            calls, is_measured = calls + number, is_measured and bool(known.priced)
    return CostEstimate(calls, None if spend.unpriced else spend.usd, calls * JUDGE_SECONDS, is_measured)
