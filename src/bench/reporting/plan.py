"""`bench plan` in words, and on a terminal."""

from collections.abc import Iterator
from typing import Literal, NamedTuple

from rich.console import Console

from bench.planning import cost as forecast
from bench.planning.cost import CostEstimate
from bench.planning.power import PlanSummary, PowerAnalysis, VariantPlan
from bench.reporting.sections.tables import TableCells
from bench.reporting.terminal import line, table
from bench.text import count, count_units, dollars, duration, listing, number


class Line(NamedTuple):
    lead: str = ""
    text: str = ""
    tone: Literal["plain", "quiet", "caution", "problem"] = "plain"


class PlanTable(NamedTuple):
    grid: TableCells
    labels: int


def show_plan(plan_summary: PlanSummary, console: Console) -> None:
    styles = {"plain": "bold", "quiet": "dim", "caution": "yellow", "problem": "bold red"}
    for block in describe(plan_summary):
        if isinstance(block, PlanTable):
            console.print(table(*block))
        else:
            line(console, block.lead, block.text, styles[block.tone])


def describe(plan_summary: PlanSummary) -> Iterator[Line | PlanTable]:
    sizes = len(plan_summary.variants), plan_summary.prompts, plan_summary.samples
    matrix = " × ".join(map(count, sizes, ("variant", "prompt", "sample")))
    left = plan_summary.runs - plan_summary.reused
    reuse = f"{plan_summary.batch} has {plan_summary.reused:,} of them, which leaves {left:,}."
    yield Line(
        f"{plan_summary.name}: {matrix}, {count(plan_summary.runs, 'run')}.",
        reuse if plan_summary.batch else "All are new.",
    )
    if plan_summary.looks:
        yield Line(
            "", f"It looks after {listing(plan_summary.looks)} prompts, and may stop early. These figures are the most."
        )
    header = ["variant", "model", "loads (tokens)", "sent before the prompt", "runs", "done"]
    rows = [
        [
            one.name + " (baseline)" * (one.name == plan_summary.baseline),
            one.model,
            _loads(one),
            f"{one.request_tokens:,}",
            f"{one.runs:,}",
            f"{one.reused:,}",
        ]
        for one in plan_summary.variants
    ]
    yield PlanTable([header, *rows], labels=3)
    if sound := {trial.prompt for trial in plan_summary.solutions if trial.verdict == "sound"}:
        sound -= {
            trial.prompt for trial in plan_summary.solutions if trial.verdict in ("passes already", "still fails")
        }
        tasks = f"{len(sound):,} of {count(len({trial.prompt for trial in plan_summary.solutions}), 'task')}"
        yield Line("Solutions.", f"In {tasks}, the checks fail before the reference solution and pass after it.")
        yield Line()
    yield Line("Cost and time.", f"{_outlay(plan_summary.run_outlay, 'run', plan_summary.concurrency)}.")
    if plan_summary.judge_outlay.calls:
        yield Line("", f"If you judge them, {_outlay(plan_summary.judge_outlay, 'call', plan_summary.concurrency)}.")
    yield Line()
    yield Line("What it can detect.", " ".join(_reach(plan_summary.reach)))
    if plan_summary.reach.sizes:
        needs = [[f"{size:,}" for _, size in one] for one in plan_summary.reach.sizes]
        yield PlanTable([["samples", "prompts", "runs"], *needs], labels=0)
    else:
        yield Line()
    for assumption in _assumptions(plan_summary):
        yield Line("Assumed:", assumption, "quiet")
    for caution in plan_summary.cautions:
        yield Line("Note:", caution, "caution")
    if plan_summary.problems:
        yield Line("This experiment can't answer its question.", " ".join(plan_summary.problems), "problem")


def _loads(variant: VariantPlan) -> str:
    files = [f"{path} ({tokens:,})" for path, tokens in variant.files.items()]
    others = [f"{kind.replace('_', ' ')}: {listing(names, 40)}" for kind, names in variant.others.items()]
    return "; ".join([listing(files, 20) or "no instructions", *others, *["not verified"] * (not variant.is_verified)])


def _outlay(outlay: CostEstimate, noun: str, concurrency: int) -> str:
    cost = "unknown cost (give the model's `price`)" if outlay.usd is None else f"about {dollars(outlay.usd)}"
    time = f"about {duration(outlay.seconds / max(min(concurrency, outlay.calls), 1))}, {concurrency} at a time"
    source = "costed from the pilot" if outlay.is_measured else "assumed"
    return (
        f"{count(outlay.calls, noun)}: {cost} at list prices, and {time} ({source})"
        if outlay.calls
        else "Nothing is left to run"
    )


def _reach(reach: PowerAnalysis) -> Iterator[str]:
    def sized(effect: float) -> str:
        if reach.sd is None:
            return f"{number(effect)} SD"
        return f"{number(100 * effect)} points" if reach.is_rate else number(effect)

    size = count_units(reach.prompts, reach.units)
    if reach.units < 2:
        yield "Nothing about prompts in general: that takes two or more."
    elif reach.smallest_effect is None:
        yield f"With {size}, no change in {reach.label} would reliably show."
    else:
        in_sd = f" ({number(reach.smallest_effect / reach.sd)} SD)" if reach.sd else ""
        effect = f"{sized(reach.smallest_effect)}{in_sd} in {reach.label}"
        yield f"With {size}, the smallest effect that shows 4 times in 5 (80% power) is {effect}."
    if reach.sizes and reach.effect:
        yield f"An effect of {sized(reach.effect)} takes:"
    else:
        yield "Use --effect to see how many prompts a smaller effect needs."


def _assumptions(plan_summary: PlanSummary) -> Iterator[str]:
    reach = plan_summary.reach
    yield "a token is about four characters."
    if plan_summary.run_outlay.calls and not plan_summary.run_outlay.is_measured:
        yield (
            f"a turn takes {forecast.CALLS_WITH_TOOLS} model calls ({forecast.CALLS_WITHOUT_TOOLS} without tools, "
            f"{forecast.CALLS_IN_A_WORKSPACE} in a workspace), each of {forecast.OUTPUT_TOKENS} output tokens and "
            f"{forecast.SECONDS} s. Real costs can be several times that."
        )
    if reach.pilot_pairs:
        yield f"the spread will be as in the pilot {plan_summary.pilot}, which had {count(reach.pilot_pairs, 'pair')}."
        return
    deviation = f"a standard deviation of {number(reach.sd)}, and " if reach.sd and reach.pilot_pairs is None else ""
    yield f"{deviation}60% of the variance lies between prompts. A pilot measures these: `bench run --max-runs 20`."
