"""Charts as inline SVG, whose colours follow the page's light or dark theme."""

import io
import re
import warnings
from collections.abc import Mapping, Sequence

import numpy as np
from markupsafe import Markup
from matplotlib import rc_context
from matplotlib.axes import Axes
from matplotlib.figure import Figure
from matplotlib.ticker import FuncFormatter, MaxNLocator

from bench.analysis.summary.experiment import Comparison, TurnMean
from bench.text import number, printable

# matplotlib needs real colours, so each of these stands for one of the page's variables.
INK = "#000001"
MUTED = "#000002"
RULE = "#000003"
ACCENT = "#000004"
VARIABLES = {INK: "ink", MUTED: "muted", RULE: "rule", ACCENT: "accent"}
SERIES = [f"#00001{number}" for number in range(6)]
VARIABLES |= {colour: f"series-{number}" for number, colour in enumerate(SERIES)}
MAX_MARKS = 150
WIDTH = 4.3  # inches


def differences(comparison: Comparison, limits: tuple[float, float]) -> Markup:
    values = _thinned(list(comparison.by_prompt.values()))
    positions = np.arange(len(values))
    figure, axes = _canvas(height=2.1, left=0.15, bottom=0.05)
    if comparison.ci_low is not None and comparison.ci_high is not None:
        axes.axhspan(comparison.ci_low, comparison.ci_high, color=ACCENT, alpha=0.15, linewidth=0)
    axes.axhline(comparison.difference or 0, color=ACCENT, linewidth=1.5)
    axes.axhline(0, color=MUTED, linewidth=0.8)
    axes.vlines(positions, 0, values, color=MUTED, linewidth=0.8, alpha=0.6)
    axes.plot(positions, values, "o", color=INK, markersize=4 if len(values) < 50 else 1.5)
    padding = (limits[1] - limits[0]) * 0.08 or 1
    axes.set(xticks=[], xlim=(-1, len(values)), ylim=(limits[0] - padding, limits[1] + padding))
    axes.yaxis.set_major_locator(MaxNLocator(5))
    axes.yaxis.set_major_formatter(FuncFormatter(lambda value, _: number(value, signed=True)))
    return _svg(figure)


def against_setpoint(
    by_variant: Mapping[str, Sequence[float]], setpoint: float, interval: tuple[float, float] | None
) -> Markup:
    """Draw each variant's prompt means and their mean, with the setpoint as a reference line."""
    height = 0.5 + 0.32 * len(by_variant)
    figure, axes = _canvas(height=height, left=0.27, bottom=0.3 / height)
    for row, values in enumerate(by_variant.values()):
        marks = _thinned(values)
        jitter = (np.arange(len(marks)) * 0.618 % 1 - 0.5) * 0.4
        axes.plot(marks, row + jitter, "o", color=MUTED, markersize=3, alpha=0.5, markeredgewidth=0)
        axes.plot([np.mean(values)], [row], "D", color=ACCENT, markersize=6)
    if interval:
        axes.axvspan(*interval, color=INK, alpha=0.08, linewidth=0)
    axes.axvline(setpoint, color=INK, linewidth=1, linestyle="--")
    names = [printable(name if len(name) <= 15 else name[:14] + "…") for name in by_variant]
    axes.set_yticks(range(len(names)), names, parse_math=False)
    axes.set_ylim(len(names) - 0.5, -0.5)
    axes.xaxis.set_major_locator(MaxNLocator(5))
    axes.xaxis.set_major_formatter(FuncFormatter(lambda value, _: number(value)))
    return _svg(figure)


def by_turn(curves: Sequence[Sequence[TurnMean]], compacted_after: Sequence[int]) -> Markup:
    """Draw one line for each variant, in the order of the legend."""
    figure, axes = _canvas(height=2.2, left=0.13, bottom=0.13)
    for turn in compacted_after:
        axes.axvline(turn + 0.5, color=MUTED, linewidth=0.8, linestyle="--")
    for index, curve in enumerate(curves):
        turns = [point.turn for point in curve]
        means = [point.mean for point in curve]
        axes.plot(turns, means, color=SERIES[index % len(SERIES)], marker="o", markersize=3, linewidth=1.5)
    axes.axhline(0, color=RULE, linewidth=1, zorder=0)
    axes.xaxis.set_major_locator(MaxNLocator(10, integer=True))
    axes.yaxis.set_major_locator(MaxNLocator(5))
    axes.yaxis.set_major_formatter(FuncFormatter(lambda value, _: number(value)))
    return _svg(figure)


def over_batches(curves: Sequence[Sequence[Comparison | None]], days: Sequence[str]) -> Markup:
    """Draw each variant's difference from the baseline, with its interval."""
    figure, axes = _canvas(height=2.4, left=0.13, bottom=0.2)
    for index, curve in enumerate(curves):
        shift = (index - (len(curves) - 1) / 2) * 0.05
        points = [(place + shift, comparison) for place, comparison in enumerate(curve) if comparison]
        places = [place for place, _ in points]
        colour = SERIES[index]
        axes.plot(
            places,
            [comparison.difference or 0 for _, comparison in points],
            color=colour,
            marker="o",
            markersize=3,
            linewidth=1.5,
        )
        for place, comparison in points:
            if comparison.ci_low is not None and comparison.ci_high is not None:
                axes.vlines(place, comparison.ci_low, comparison.ci_high, color=colour, linewidth=1, alpha=0.6)
    axes.axhline(0, color=RULE, linewidth=1, zorder=0)
    ticks = range(len(days) - 1, -1, -(1 + len(days) // 6))
    axes.set_xticks(ticks, [days[tick] for tick in ticks])
    axes.set_xlim(-0.4, len(days) - 0.6)
    axes.yaxis.set_major_locator(MaxNLocator(5))
    axes.yaxis.set_major_formatter(FuncFormatter(lambda value, _: number(value, signed=True)))
    return _svg(figure)


def _thinned(values: Sequence[float]) -> list[float]:
    """Sort the values. If there are many, take evenly spaced ranks, which keep the shape and both extremes."""
    ordered = sorted(values)
    return [ordered[round(rank)] for rank in np.linspace(0, len(ordered) - 1, min(len(ordered), MAX_MARKS))]


def _canvas(height: float, left: float, bottom: float) -> tuple[Figure, Axes]:
    figure = Figure(figsize=(WIDTH, height))
    axes = figure.add_axes((left, bottom, 0.97 - left, 0.97 - bottom))
    axes.spines[:].set_visible(False)
    axes.tick_params(length=0, labelsize=10, labelcolor=MUTED)
    return figure, axes


def _svg(figure: Figure) -> Markup:
    out = io.StringIO()
    with rc_context({"svg.fonttype": "none", "svg.hashsalt": "bench"}), warnings.catch_warnings():
        warnings.filterwarnings("ignore", "Glyph")  # the browser draws the text, with its own fonts
        figure.savefig(
            out, format="svg", transparent=True, metadata=dict.fromkeys(("Creator", "Date", "Format", "Type"))
        )
    svg = out.getvalue()
    svg = re.sub(
        r' xmlns(:\w+)?="[^"]*"|<style.*?</style>|(?<=<g) id="[^"]*"', "", svg[svg.index("<svg") :], flags=re.DOTALL
    )
    for colour, variable in VARIABLES.items():
        svg = svg.replace(f": {colour}", f": var(--{variable})")
    return Markup(svg)
