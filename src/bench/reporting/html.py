"""index.html: one file, with no script and no outside request."""

import json
import math
import re
from collections.abc import Iterator
from typing import Any

import pandas as pd
from jinja2 import ChoiceLoader, Environment, PackageLoader, StrictUndefined
from markupsafe import Markup, escape

from bench import words
from bench.analysis.batch_scores import Scorer
from bench.analysis.summary import Comparison, Summary
from bench.experiment.catalogue import DRIFT, about
from bench.reporting import evidence, figures, grids, judge_sentences, plots, sentences
from bench.reporting.exhibits import exhibits
from bench.reporting.terms import terms_in

MOST_CHARTS = 12
WIDEST_D = 4


def templates(*other_packages: str) -> Environment:
    environment = Environment(
        loader=ChoiceLoader([PackageLoader(name) for name in (*other_packages, "bench.reporting")]),
        autoescape=True,
        undefined=StrictUndefined,
        trim_blocks=True,
        lstrip_blocks=True,
    )
    helpers = [words.number, words.dollars, words.count, words.listing, words.excerpt]
    helpers += [evidence.clipped, evidence.shown_steps, evidence.outcome, judge_sentences.coefficient]
    helpers += [judge_sentences.rate]
    helpers += [figures.p_value, figures.effect_size, figures.interval, figures.verdict, figures.change, figures.mean]
    helpers += [terms_in, code_spans]
    environment.filters |= {helper.__name__: helper for helper in helpers}
    environment.filters["label"] = lambda metric: about(metric).label
    environment.filters["pretty"] = lambda value: json.dumps(value, indent=1, ensure_ascii=False)
    return environment


def code_spans(text: str) -> Markup:
    """Escape a sentence, and show what it has in backticks as code."""
    return Markup(re.sub("`([^`]+)`", r"<code>\1</code>", str(escape(text))))


def to_html(summary: Summary, table: pd.DataFrame, scorer: Scorer | None = None) -> str:
    answer = sentences.answer(summary)
    shown, folded = grids.split_metrics(summary)
    ends = [abs(end) for c in summary.comparisons for end in (c.d_low, c.d_high) if end is not None]
    return (
        templates()
        .get_template("report.html")
        .render(
            summary=summary,
            answer=answer,
            shown=shown,
            folded=folded,
            variants=grids.shown_variants(summary),
            flat=[
                one.label for name, one in summary.metrics.items() if name not in shown + folded and DRIFT not in name
            ],
            grids=grids,
            sentences=sentences,
            exhibits=list(exhibits(summary)),
            drift_charts=dict(_drift_charts(summary)),
            found={(c.variant, c.metric): c for c in summary.comparisons},
            reach=min(max(math.ceil(max(ends, default=1)), 1), WIDEST_D),
            setpoint_charts=list(_setpoint_charts(summary, table)),
            difference_charts=list(_difference_charts(summary.headline)),
            common=evidence.loaded_by_all(summary),
            experiment=scorer.batch.experiment if scorer else None,
            diffs=evidence.diffs(scorer.batch.experiment, summary.baseline) if scorer else {},
            transcripts=list(evidence.transcripts(scorer, summary)) if scorer else [],
        )
    )


def _setpoint_charts(summary: Summary, table: pd.DataFrame) -> Iterator[dict[str, Any]]:
    if summary.setpoints is None:
        return
    for metric, setpoint in summary.setpoints.values.items():
        means = table[table["metric"] == metric].groupby(["variant", "prompt"])["value"].mean()
        if by_variant := {v.name: means[v.name].tolist() for v in summary.variants if v.means.get(metric) is not None}:
            svg = plots.against_setpoint(by_variant, setpoint, summary.setpoints.intervals.get(metric))
            yield {"metric": metric, "setpoint": setpoint, "svg": svg}


def _drift_charts(summary: Summary) -> Iterator[tuple[str, Markup]]:
    for metric in grids.drifting_metrics(summary)[:MOST_CHARTS]:
        assert summary.drift
        curves = [summary.drift.by_turn[metric].get(variant.name, []) for variant in summary.variants]
        yield metric, plots.by_turn(curves, summary.drift.compacted_after)


def _difference_charts(comparisons: list[Comparison]) -> Iterator[dict[str, Any]]:
    drawn = sorted((c for c in comparisons if len(c.by_prompt) > 1), key=lambda c: not c.is_real)[:MOST_CHARTS]
    for c in (c for c in comparisons if any(c is one for one in drawn)):
        alike = [other for other in drawn if other.metric == c.metric]  # these share a scale
        values = [
            value for other in alike for value in (*other.by_prompt.values(), other.ci_low or 0, other.ci_high or 0, 0)
        ]
        ranked = sorted(c.by_prompt.items(), key=lambda item: -abs(item[1]))
        yield {
            "comparison": c,
            "svg": plots.differences(c, (min(values), max(values))),
            "higher": sum(value > 0 for _, value in ranked),
            "lower": sum(value < 0 for _, value in ranked),
            "largest": [(prompt, value) for prompt, value in ranked[:3] if value],
        }
