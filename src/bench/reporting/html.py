"""index.html: one file, with no script and no outside request."""

import json
import math
import re
from collections.abc import Iterator
from functools import cache
from typing import Any

import pandas as pd
from jinja2 import ChoiceLoader, Environment, PackageLoader, StrictUndefined
from markupsafe import Markup, escape

from bench import text as words
from bench.analysis.scores.from_batch import Scorer
from bench.analysis.summary.experiment import Comparison, Summary
from bench.experiment.metric_info import info_of
from bench.reporting import plots
from bench.reporting.sections import figures, judge_text, tables, transcripts, verdicts
from bench.reporting.sections.optional import optional_sections
from bench.reporting.sections.terms import terms_in

MAX_CHARTS = 12
WIDEST_D = 4


@cache  # compiling the templates takes most of a small report's time
def templates(*other_packages: str) -> Environment:
    environment = Environment(
        loader=ChoiceLoader([PackageLoader(name) for name in (*other_packages, "bench.reporting")]),
        autoescape=True,
        undefined=StrictUndefined,
        trim_blocks=True,
        lstrip_blocks=True,
    )
    helpers = [words.number, words.dollars, words.count, words.listing, words.excerpt]
    helpers += [transcripts.clipped, transcripts.shown_steps, transcripts.outcome, judge_text.coefficient]
    helpers += [judge_text.rate]
    helpers += [figures.p_value, figures.effect_size, figures.interval, figures.verdict, figures.change, figures.mean]
    helpers += [terms_in, code_spans]
    environment.filters |= {helper.__name__: helper for helper in helpers}
    environment.filters["label"] = lambda metric: info_of(metric).label
    environment.filters["pretty"] = lambda value: json.dumps(value, indent=1, ensure_ascii=False)
    return environment


def code_spans(text: str) -> Markup:
    """Escape a sentence, and show what it has in backticks as code."""
    return Markup(re.sub("`([^`]+)`", r"<code>\1</code>", str(escape(text))))


def to_html(summary: Summary, table: pd.DataFrame, scorer: Scorer | None = None) -> str:
    answer = verdicts.answer(summary)
    shown, folded = tables.split_metrics(summary)
    ends = [
        abs(end)
        for comparison in summary.comparisons
        for end in (comparison.d_low, comparison.d_high)
        if end is not None
    ]
    return (
        templates()
        .get_template("report.html")
        .render(
            summary=summary,
            answer=answer,
            shown=shown,
            folded=folded,
            variants=tables.shown_variants(summary),
            flat=[
                one.label
                for name, one in summary.metrics.items()
                if name not in shown + folded and info_of(name).source != "drift"
            ],
            tables=tables,
            verdicts=verdicts,
            optional_sections=list(optional_sections(summary)),
            drift_charts=dict(_drift_charts(summary)),
            found={(comparison.variant, comparison.metric): comparison for comparison in summary.comparisons},
            reach=min(max(math.ceil(max(ends, default=1)), 1), WIDEST_D),
            setpoint_charts=list(_setpoint_charts(summary, table)),
            difference_charts=list(_difference_charts(summary.headline)),
            common=transcripts.loaded_by_all(summary),
            experiment=scorer.batch.experiment if scorer else None,
            diffs=transcripts.diffs(scorer.batch.experiment, summary.baseline) if scorer else {},
            transcripts=list(transcripts.transcripts(scorer, summary)) if scorer else [],
        )
    )


def _setpoint_charts(summary: Summary, table: pd.DataFrame) -> Iterator[dict[str, Any]]:
    if summary.setpoints is None:
        return
    for metric, setpoint in summary.setpoints.values.items():
        means = table[table["metric"] == metric].groupby(["variant", "prompt"])["value"].mean()
        by_variant = {v.name: means[v.name].tolist() for v in summary.variants if v.means.get(metric) is not None}
        if by_variant:
            svg = plots.against_setpoint(by_variant, setpoint, summary.setpoints.intervals.get(metric))
            yield {"metric": metric, "setpoint": setpoint, "svg": svg}


def _drift_charts(summary: Summary) -> Iterator[tuple[str, Markup]]:
    for metric in tables.drifting_metrics(summary)[:MAX_CHARTS]:
        assert summary.drift
        curves = [summary.drift.by_turn[metric].get(variant.name, []) for variant in summary.variants]
        yield metric, plots.by_turn(curves, summary.drift.compacted_after)


def _difference_charts(comparisons: list[Comparison]) -> Iterator[dict[str, Any]]:
    drawn = sorted(
        (comparison for comparison in comparisons if len(comparison.by_prompt) > 1),
        key=lambda comparison: not comparison.is_real,
    )[:MAX_CHARTS]
    for comparison in comparisons:
        if any(comparison is one for one in drawn):
            alike = [other for other in drawn if other.metric == comparison.metric]  # these share a scale
            values = [
                value
                for other in alike
                for value in (*other.by_prompt.values(), other.ci_low or 0, other.ci_high or 0, 0)
            ]
            ranked = sorted(comparison.by_prompt.items(), key=lambda item: -abs(item[1]))
            yield {
                "comparison": comparison,
                "svg": plots.differences(comparison, (min(values), max(values))),
                "higher": sum(value > 0 for _, value in ranked),
                "lower": sum(value < 0 for _, value in ranked),
                "largest": [(prompt, value) for prompt, value in ranked[:3] if value],
            }
