"""The dashboard's first page."""

from datetime import date

from markupsafe import Markup

from bench.analysis.dashboard import Dashboard, Series
from bench.reporting import grids, plots, rankings
from bench.reporting.html import templates
from bench.words import count


def to_html(dashboard: Dashboard) -> str:
    tops = [["experiment", "variant", "metric", *grids.FINDING]] + [
        [
            top.experiment + " (simulated)" * top.simulated,
            top.comparison.variant,
            top.label,
            *grids.finding(top.comparison),
        ]
        for top in dashboard.top_variants
    ]
    page = templates().get_template("dashboard.html")
    return page.render(
        dashboard=dashboard, tops=tops, rankings=rankings, trend=_trend, day=date.fromtimestamp, count=count
    )


def _trend(series: Series) -> tuple[list[str], Markup] | None:
    """The variants that are drawn, and the chart."""
    if len(entries := series.trend()) < 2:
        return None
    names = [comparison.variant for comparison in entries[-1].ranked][: len(plots.SERIES)]
    by_batch = [{comparison.variant: comparison for comparison in entry.ranked} for entry in entries]
    days = [f"{date.fromtimestamp(entry.created):%d %b}" for entry in entries]
    return names, plots.over_batches([[found.get(name) for found in by_batch] for name in names], days)
