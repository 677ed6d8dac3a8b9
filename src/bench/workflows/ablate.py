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
    observer.say(_describe_size(split, live))
    batch = run(with_rows(split), new=new, rehearse=rehearse, options=options, observer=observer)
    return report(batch, observer=observer)


def preview(experiment: PathLike[str] | str, scope: Scope, observer: Observer) -> list[str]:
    """List the parts that would be screened, and say how many runs that takes."""
    live = as_experiment(experiment, observer)
    split = split_into_units(live, scope)
    assert split.ablation
    lines = []
    for unit in split.ablation.units:
        line = f"{estimated_tokens(unit.text):6,} tokens  {excerpt(unit.title, 90)}"
        lines.append(f"{line} ({unit.held})" if unit.held else line)
    return [*lines, _describe_size(split, live)]


def _describe_size(split: Experiment, original: Experiment) -> str:
    assert split.ablation
    runs = screening_runs(split)
    prompts = len(split.prompts)
    configurations = runs // prompts
    runs_by_prompt = {(WHOLE, prompt): configurations for prompt in split.prompts}
    documents = split.ablation.documents.values()
    tokens = sum(estimated_tokens(split.contents.text(document.delivered)) for document in documents)
    if not split.variants[WHOLE].agent.traits.is_direct:
        tokens += CLAUDE_CODES_OWN_TOKENS

    pilot = find_pilot(original)
    run_cost = estimate_runs(split, runs_by_prompt, {WHOLE: tokens}, pilot)
    usd = run_cost.usd
    size = f"{count(runs, 'run')} ({count(prompts, 'prompt')} × {configurations} configurations)"
    if split.scoring.judge.compliance:
        judge_cost = estimate_judging(split, runs_by_prompt, pilot)
        size += f" and {count(judge_cost.calls, 'judge call')}"
        usd = None if usd is None or judge_cost.usd is None else usd + judge_cost.usd
    if usd is not None:
        basis = "from a pilot" if run_cost.is_measured else "assumed"
        size += f", about {dollars(usd)} ({basis})"
    parts = count(len(split.ablation.screened), split.ablation.by)
    return f"Screening {parts} takes {size}. {_describe_confirmation(split)}"


def _describe_confirmation(split: Experiment) -> str:
    if not split.scoring.judge.compliance:
        return "With no judge, nothing will be proposed for dropping."
    fewest = 2 * len(split.prompts)
    text = f"If any can go, confirming that takes {fewest:,} to {fewest * MAX_SAMPLES:,} more runs."
    units = len(split.scoring.units(split.prompts))
    if units < (UNITS_TO_CONFIRM or 0):
        text += (
            f" With {count_units(len(split.prompts), units)}, bench can find the parts that matter, but can't confirm "
            f"that any is needless. That takes {UNITS_TO_CONFIRM} or more."
        )
    return text
