"""The tables that only some reports have."""

from collections.abc import Iterator
from itertools import groupby

from bench.analysis.summary.experiment import Effect, Summary
from bench.reporting.sections import judge_tables, rankings, tables
from bench.reporting.sections.tables import TableSection
from bench.text import count, listing

MAX_BREAKDOWN_ROWS = 120


def optional_sections(summary: Summary) -> Iterator[TableSection]:
    yield from rankings.optional_sections(summary)
    if summary.stopping:
        yield _stopping(summary)
    if summary.effects:
        yield _effects(summary)
    if any(rate.k > 1 for rate in summary.pass_rates):
        yield _pass_rates(summary)
    yield from _breakdowns(summary)
    yield from judge_tables.optional_sections(summary)


def _stopping(summary: Summary) -> TableSection:
    assert summary.stopping
    stopping = summary.stopping
    reasons = {"real": "a clear effect", "futile": "little prospect", "final": "the last look"}
    rows = [["look", "stopped there", "prompts", "threshold for p"]]
    for look, (size, threshold) in enumerate(zip(stopping.looks, stopping.thresholds, strict=True), 1):
        stopped = [f"{name} ({reasons[stop.outcome]})" for name, stop in stopping.stops.items() if stop.look == look]
        rows.append(
            [
                str(look),
                listing(stopped, 30) or ("none" if look <= stopping.taken else "not taken"),
                f"{size:,}",
                f"{threshold:.4f}",
            ]
        )
    caption = "The p-values and intervals allow for these looks. A look is a planned check of the results so far."
    return TableSection("stopping", "Stopping early", rows, 2, caption)


def _effects(summary: Summary) -> TableSection:
    def name(effect: Effect) -> str:
        return effect.variant + (f" against {listing(effect.against.values())}" if len(effect.levels) == 1 else "")

    rows = [[summary.metrics[one.metric].label, name(one), *tables.finding(one)] for one in summary.effects]
    caption = (
        "A main effect is averaged over the other factors. An interaction (×) is how much more the two do together "
        "than the sum of what each does alone. These share one correction of their own."
    )
    return TableSection("factors", "Factors", [["metric", "effect", *tables.FINDING], *rows], 2, caption)


def _pass_rates(summary: Summary) -> TableSection:
    rows = [["metric", "k", "prompts", *(variant.name for variant in summary.variants)]]
    for (metric, k, prompts), rates in groupby(summary.pass_rates, lambda rate: (rate.metric, rate.k, rate.prompts)):
        cells = [f"{rate.pass_at_k:.0%} / {rate.pass_all_k:.0%}" for rate in rates]
        rows.append([summary.metrics[metric].label, str(k), f"{prompts:,}", *cells])
    caption = "pass@k / pass^k: the chance that at least one of k runs passes, and that all k do. These aren't tested."
    return TableSection("passes", "Passing once, and every time", rows, 2, caption, is_minor=True)


def _breakdowns(summary: Summary) -> Iterator[TableSection]:
    for number, (key, some) in enumerate(groupby(summary.breakdowns, lambda one: one.key), 1):
        rows = [
            [summary.metrics[one.metric].label, one.variant, one.value, f"{one.prompts:,}", *tables.finding(one)]
            for one in some
            if one.metric in summary.leading and one.is_tested
        ]
        hidden = len(rows) - MAX_BREAKDOWN_ROWS
        more = f" {count(hidden, 'more row')} are in summary.json." if hidden > 0 else ""
        caption = f"Exploratory: an effect in one group and none in another doesn't show that the groups differ.{more}"
        grid = [["metric", "variant", key, "prompts", *tables.FINDING], *rows[:MAX_BREAKDOWN_ROWS]]
        if rows:
            yield TableSection(f"by-{number}", f"By {key}", grid, 3, caption, is_minor=True, is_exploratory=True)
