"""Whether an experiment can answer its question. This is what `bench plan --json` prints."""

import math
import re
from collections.abc import Iterator

from bench.analysis.inference.preregistration import prompts_giving
from bench.analysis.scores.drift import MIN_SEQUENCES
from bench.analysis.scores.goals import MetricGoals
from bench.analysis.summary.base import SummaryModel
from bench.errors import InputError
from bench.experiment.metric_info import PASSED, info_of
from bench.experiment.model import Experiment
from bench.planning.cost import CostEstimate
from bench.planning.pilot import Pilot, usual_estimator, usual_variation
from bench.running.workspace_trials import NoOpVariant, SolutionCheck
from bench.stats.estimate import MIN_RUNS_ON_ONE_PROMPT
from bench.stats.estimators import PairedT
from bench.stats.paired import ALPHA
from bench.stats.power import Sizing, Variation
from bench.stats.sequential import Sequential
from bench.text import count, count_units, dollars, listing, number, tagged

SAMPLES_TO_TRY = (1, 2, 3, 5)


class VariantPlan(SummaryModel):
    name: str
    model: str
    runs: int
    reused: int
    files: dict[str, int]  # the tokens of each instruction file that loaded
    others: dict[str, list[str]]  # the skills, subagents, plugins and servers that aren't Claude Code's own
    is_verified: bool  # if not, those are only what was delivered
    request_tokens: int  # all that the model is sent before the prompt


class Size(SummaryModel):
    samples: int
    prompts: int
    runs: int


class PowerAnalysis(SummaryModel):
    """What the design can detect with 80% power."""

    metric: str | None
    label: str
    prompts: int  # that give the metric
    units: int  # fewer than those, if some form clusters
    is_rate: bool
    sd: float | None  # None if it is unknown, so that the figures are in standard deviations
    pilot_pairs: int | None  # that its spread was measured on; 0 if only its deviation was, None if nothing was
    smallest_effect: float | None  # None if not even the largest possible effect would show
    effect: float | None  # that matters
    sizes: list[Size]  # that would detect it
    margin: float | None
    units_for_equivalence: int | None  # within that margin


class PlanSummary(SummaryModel):
    name: str
    baseline: str
    prompts: int
    samples: int
    runs: int
    reused: int
    batch: str | None  # that `bench run` would continue
    looks: list[int]
    variants: list[VariantPlan]
    pilot: str | None
    run_outlay: CostEstimate
    judge_outlay: CostEstimate
    concurrency: int
    reach: PowerAnalysis
    idle: list[NoOpVariant]
    solutions: list[SolutionCheck]
    can_answer: bool = True
    problems: list[str] = []  # why it can't
    cautions: list[str] = []


def analyse_power(experiment: Experiment, pilot: Pilot | None, wanted: str | None) -> PowerAnalysis:
    """Work out what the design can detect.

    `wanted` is the effect that matters: a number in the primary metric's units, a percentage, or like `0.5sd`.
    """
    scoring = experiment.scoring
    metric = scoring.primary
    metric_goals = MetricGoals.of(scoring)
    scale = metric_goals.info(metric).scale if metric else None
    measured = pilot.variation(metric) if pilot and metric else None
    assumed = usual_variation(metric, metric_goals) if metric else None
    known = measured[0] if measured else assumed
    variation = known or Variation.usual()
    estimator = usual_estimator(metric, metric_goals) if metric and known else PairedT()
    if pilot and metric and measured:
        estimator = pilot.arrays[metric].estimator

    prompts = prompts_giving(metric, experiment)
    units = len(scoring.units(prompts))
    others = len(experiment.variants) - 1
    metrics = 1 if metric else len(scoring.headline or metric_goals.known)
    alpha = ALPHA / max(others * metrics, 1)  # Holm's first threshold
    if experiment.stopping == "sequential":
        alpha = Sequential(max(units, 1), others).thresholds[-1]

    def sizing(samples: int) -> Sizing:
        return Sizing(estimator, variation.spread(samples), samples)

    mean = pilot.mean_spend(metric) if pilot and metric else None
    margin = metric_goals.margin_of(metric, mean) if metric and known else None
    effect = _effect(wanted, known, scale, mean) if wanted else margin
    sizes = []
    for samples in sorted({*SAMPLES_TO_TRY, experiment.samples}):
        units_needed = sizing(samples).units_to_detect(effect, alpha) if effect else None
        if units_needed:
            needed = math.ceil(units_needed * len(prompts) / units) if units else units_needed
            sizes.append(Size(samples=samples, prompts=needed, runs=needed * samples * max(others + 1, 2)))
    return PowerAnalysis(
        metric=metric,
        label=metric_goals.info(metric).label if metric else "any one metric",
        prompts=len(prompts),
        units=units,
        is_rate=scale == (0, 1),
        sd=known.sd if known else None,
        pilot_pairs=measured[1] if measured else None,
        smallest_effect=sizing(experiment.samples).smallest_effect(units, alpha) if units > 1 else None,
        effect=effect,
        sizes=sizes,
        margin=margin,
        units_for_equivalence=sizing(experiment.samples).units_for_equivalence(margin) if margin else None,
    )


def _effect(text: str, known: Variation | None, scale: tuple[int, int] | None, mean_spend: float | None) -> float:
    found = re.fullmatch(r"[-+]?(\d*\.?\d+) ?(sd|σ|%|pp|points)?", text.strip().lower())  # noqa: RUF001
    if not found or not float(found[1]):
        raise InputError(f"--effect: {text!r} isn't a size. Write it like 15, or 0.5sd.")
    if found[2] in ("sd", "σ"):  # noqa: RUF001
        return float(found[1]) * (known.sd if known else 1)
    if known is None:
        raise InputError("--effect: the primary metric's spread is unknown. Write it like 0.5sd, or run a pilot first.")
    if found[2] == "%" and mean_spend:
        return float(found[1]) / 100 * mean_spend
    if found[2] and scale != (0, 1):
        raise InputError(
            "--effect: only a rate takes a percentage, or cost, tokens and time once there is a pilot. "
            "Give it in the metric's own units."
        )
    effect = float(found[1]) / (100 if found[2] else 1)
    if scale and effect > scale[1] - scale[0]:
        raise InputError(
            f"--effect: the metric only goes from {scale[0]} to {scale[1]}. For a rate, write it like 10%."
        )
    return effect


def assess(plan: PlanSummary, experiment: Experiment, *, effect_was_given: bool) -> None:
    plan.problems = list(_problems(plan, experiment, effect_was_given=effect_was_given))
    for idle in plan.idle:
        (plan.problems if idle.is_total else plan.cautions).append(idle.text)
    _assess_solutions(plan)
    plan.can_answer = not plan.problems
    reach = plan.reach
    if not reach.metric and not experiment.scoring.headline:
        plan.cautions.append("No `primary` is named, so every comparison shares one correction, which costs power.")
    if reach.margin and 1 < reach.units < (reach.units_for_equivalence or math.inf):
        plan.cautions.append(
            "It is too small to show that a variant makes no difference, to within your margin of "
            f"{number(reach.margin)}. Expect a small or absent effect to come out as inconclusive."
        )
    if reach.metric == PASSED and (reach.smallest_effect or 1) > 0.1:
        plan.cautions.append("Instruction files usually move a pass rate by a few points, too little to show here.")


def _assess_solutions(plan: PlanSummary) -> None:
    wording = {
        "passes already": "The checks pass before anything is done",
        "still fails": "The checks fail with the reference solution",
        "doesn't apply": "The reference solution doesn't apply",
    }
    found: dict[tuple[str, str], list[SolutionCheck]] = {}
    for trial in plan.solutions:
        if trial.verdict != "sound":
            found.setdefault((trial.verdict, trial.prompt), []).append(trial)
    for (verdict, prompt), trials in found.items():
        names = [trial.variant for trial in trials]
        # A variant may move or rewrite the very lines that a patch names.
        is_unchecked = verdict == "doesn't apply" and plan.baseline not in names
        text = f"{wording[verdict]} on {prompt} under {listing(names)}"
        if is_unchecked:
            plan.cautions.append(f"{text}, so it wasn't checked there.")
        else:
            plan.problems.append(f"{tagged(text, trials[0].detail, trials[0].detail)}.")


def _problems(plan: PlanSummary, experiment: Experiment, *, effect_was_given: bool) -> Iterator[str]:
    reach = plan.reach
    identical_variants = experiment.identical_variants()
    size = count_units(reach.prompts, reach.units)
    if len(experiment.variants) < 2:
        yield "It has only one variant, so there is nothing to compare."
    elif len(identical_variants) == len(experiment.variants) - 1:
        original = next(iter(identical_variants.values()))
        yield f"{listing(identical_variants)} is the same as {original}, so any difference would be noise."
    if reach.prompts < 2:
        enough = experiment.samples >= MIN_RUNS_ON_ONE_PROMPT
        yield f"One prompt gives {reach.label}, so " + (
            "the answer holds for that prompt only." if enough else "no test can be made."
        )
    elif reach.units < 2:
        yield "All its prompts are in one cluster, so no test can be made."
    elif reach.metric and info_of(reach.metric).source == "drift" and reach.prompts < MIN_SEQUENCES:
        yield f"Drift is only descriptive with {count(reach.prompts, 'sequence')}. A test needs {MIN_SEQUENCES}."
    elif reach.smallest_effect is None:
        yield f"With {size}, not even the largest possible effect would reliably show."
    elif effect_was_given and reach.effect and reach.smallest_effect > reach.effect:
        yield f"An effect of {number(reach.effect)} is below the {number(reach.smallest_effect)} that it can detect."
    elif reach.smallest_effect > 1.5 * (reach.sd or 1):
        yield f"With {size}, only an effect far above a large one would show."
    cost = plan.run_outlay.usd or 0
    budget = experiment.pacing.budget_usd
    if budget and cost > budget:
        yield f"The runs would cost about {dollars(cost)}, so the budget of {dollars(budget)} would stop it early."
