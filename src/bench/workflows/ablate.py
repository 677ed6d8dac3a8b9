"""Which parts of the baseline's instruction files matter, and which can go."""

from collections.abc import Sequence
from os import PathLike

from bench.designs.ablation.rule_compliance import UNITS_TO_CONFIRM
from bench.designs.ablation.units import Scope, screening_runs, split_into_units, with_rows
from bench.experiment.model import WHOLE, Experiment
from bench.instructions.markdown import estimated_tokens
from bench.planning.cost import estimate_judging, estimate_runs
from bench.progress import Observer
from bench.stats.power import MAX_SAMPLES
from bench.text import count, count_units, dollars, excerpt
from bench.workflows.plan import find_pilot
from bench.workflows.report import Report, report
from bench.workflows.run import run
from bench.workflows.support.inputs import as_experiment
from bench.workflows.support.options import Options

CLAUDE_CODES_OWN_TOKENS = 20_000


def ablate(
    experiment: Experiment | PathLike[str] | str,
    *,
    by: str = "section",
    within: Sequence[str] = (),
    pins: Sequence[str] = (),
    metrics: Sequence[str] = (),
    judge: bool | None = None,
    new: bool = False,
    rehearse: bool = False,
    options: Options | None = None,
    observer: Observer | None = None,
) -> Report:
    """Screen, confirm and report; or continue the experiment's latest ablation. Raises Stopped if that ends early."""
    observer = observer or Observer()
    live = as_experiment(experiment, observer)
    split = split_into_units(live, Scope(by, within, pins, metrics, judge))
    observer.say(size_of(split, live))
    return report(
        run(with_rows(split), new=new, rehearse=rehearse, options=options, observer=observer), observer=observer
    )


def preview(experiment: PathLike[str] | str, scope: Scope, observer: Observer) -> list[str]:
    split = split_into_units(live := as_experiment(experiment, observer), scope)
    assert split.ablation
    units = [
        f"{estimated_tokens(unit.text):6,} tokens  {excerpt(unit.title, 90)}" + f" ({unit.held})" * bool(unit.held)
        for unit in split.ablation.units
    ]
    return [*units, size_of(split, live)]


def size_of(split: Experiment, original: Experiment) -> str:
    assert split.ablation
    runs, whole, pilot = screening_runs(split), split.variants[WHOLE], find_pilot(original)
    by_prompt = {(WHOLE, prompt): runs // len(split.prompts) for prompt in split.prompts}
    tokens = sum(estimated_tokens(split.contents.text(one.delivered)) for one in split.ablation.documents.values())
    outlays = [
        estimate_runs(
            split, by_prompt, {WHOLE: tokens + CLAUDE_CODES_OWN_TOKENS * (not whole.agent.traits.is_direct)}, pilot
        )
    ]
    outlays += [estimate_judging(split, by_prompt, pilot)] if split.scoring.judge.compliance else []
    cost = None if any(one.usd is None for one in outlays) else sum(one.usd or 0 for one in outlays)
    size = f"{count(runs, 'run')} ({count(len(split.prompts), 'prompt')} × {runs // len(split.prompts)} configurations)"
    size += "".join(f" and {count(one.calls, 'judge call')}" for one in outlays[1:])
    size += (
        "" if cost is None else f", about {dollars(cost)} ({'from a pilot' if outlays[0].is_measured else 'assumed'})"
    )
    fewest = 2 * len(split.prompts)
    then = (
        f"If any can go, confirming that takes {fewest:,} to {fewest * MAX_SAMPLES:,} more runs."
        if outlays[1:]
        else "With no judge, nothing will be proposed for dropping."
    )
    units = len(split.scoring.units(split.prompts))
    if outlays[1:] and units < (UNITS_TO_CONFIRM or 0):
        then += (
            f" With {count_units(len(split.prompts), units)}, bench can find the parts that matter, but can't confirm "
            f"that any is needless. That takes {UNITS_TO_CONFIRM} or more."
        )
    return f"Screening {count(len(split.ablation.screened), split.ablation.by)} takes {size}. {then}"
