"""`bench plan` in words, and on a terminal."""

from collections.abc import Iterator
from typing import Literal, NamedTuple

from rich.console import Console

from bench.planning import cost as forecast
from bench.planning.cost import CostEstimate
from bench.planning.power import PlanSummary, PowerAnalysis, VariantPlan
from bench.reporting.sections.tables import TableCells
from bench.reporting.terminal import line, table
from bench.text import count, count_units, dollars, duration, listing, number, tagged


class Line(NamedTuple):
    lead: str = ""
    text: str = ""
    tone: Literal["plain", "quiet", "caution", "problem"] = "plain"


class PlanTable(NamedTuple):
    grid: TableCells
    labels: int


def show_plan(plan: PlanSummary, console: Console) -> None:
    styles = {"plain": "bold", "quiet": "dim", "caution": "yellow", "problem": "bold red"}
    for block in describe(plan):
        if isinstance(block, PlanTable):
            console.print(table(*block))
        else:
            line(console, block.lead, block.text, styles[block.tone])


def describe(plan: PlanSummary) -> Iterator[Line | PlanTable]:
    sizes = len(plan.variants), plan.prompts, plan.samples
    matrix = " × ".join(map(count, sizes, ("variant", "prompt", "sample")))
    left = plan.runs - plan.reused
    reuse = f"{plan.batch} has {plan.reused:,} of them, which leaves {left:,}."
    yield Line(
        f"{plan.name}: {matrix}, {count(plan.runs, 'run')}.",
        reuse if plan.batch else "All are new.",
    )
    if plan.looks:
        yield Line(
            "",
            f"Results are checked after {listing(plan.looks)} prompts, and the batch may stop early. "
            "Costs below are upper limits.",
        )
    header = ["variant", "model", "loads (tokens)", "sent before the prompt", "runs", "done"]
    rows = [
        [
            tagged(one.name, "baseline", one.name == plan.baseline),
            one.model,
            _loads(one),
            f"{one.request_tokens:,}",
            f"{one.runs:,}",
            f"{one.reused:,}",
        ]
        for one in plan.variants
    ]
    yield PlanTable([header, *rows], labels=3)
    sound = {trial.prompt for trial in plan.solutions if trial.verdict == "sound"}
    if sound:
        sound -= {trial.prompt for trial in plan.solutions if trial.verdict in ("passes already", "still fails")}
        tasks = f"{len(sound):,} of {count(len({trial.prompt for trial in plan.solutions}), 'task')}"
        yield Line("Solutions.", f"In {tasks}, the checks fail before the reference solution and pass after it.")
        yield Line()
    yield Line("Cost and time.", f"{_outlay(plan.run_outlay, 'run', plan.concurrency)}.")
    if plan.judge_outlay.calls:
        yield Line("", f"If you judge them, {_outlay(plan.judge_outlay, 'call', plan.concurrency)}.")
    yield Line()
    yield Line("What it can detect.", " ".join(_reach(plan.reach)))
    if plan.reach.sizes:
        needs = [[f"{size:,}" for _, size in one] for one in plan.reach.sizes]
        yield PlanTable([["samples", "prompts", "runs"], *needs], labels=0)
    else:
        yield Line()
    for assumption in _assumptions(plan):
        yield Line("Assumed:", assumption, "quiet")
    for caution in plan.cautions:
        yield Line("Note:", caution, "caution")
    if plan.problems:
        yield Line("This experiment can't answer its question.", " ".join(plan.problems), "problem")


def _loads(variant: VariantPlan) -> str:
    files = [f"{path} ({tokens:,})" for path, tokens in variant.files.items()]
    others = [f"{kind.replace('_', ' ')}: {listing(names, 40)}" for kind, names in variant.others.items()]
    if not variant.is_verified:
        others.append("not verified")
    return "; ".join([listing(files, 20) or "no instructions", *others])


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


def _assumptions(plan: PlanSummary) -> Iterator[str]:
    reach = plan.reach
    yield "a token is about four characters."
    if plan.run_outlay.calls and not plan.run_outlay.is_measured:
        yield (
            f"a turn takes {forecast.CALLS_WITH_TOOLS} model calls ({forecast.CALLS_WITHOUT_TOOLS} without tools, "
            f"{forecast.CALLS_IN_A_WORKSPACE} in a workspace), each of {forecast.OUTPUT_TOKENS} output tokens and "
            f"{forecast.SECONDS} s. Real costs can be several times that."
        )
    if reach.pilot_pairs:
        yield f"the spread will be as in the pilot {plan.pilot}, which had {count(reach.pilot_pairs, 'pair')}."
        return
    deviation = f"a standard deviation of {number(reach.sd)}, and " if reach.sd and reach.pilot_pairs is None else ""
    yield f"{deviation}60% of the variance lies between prompts. A pilot measures these: `bench run --max-runs 20`."
