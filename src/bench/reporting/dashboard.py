"""The dashboard's first page."""

from datetime import date, datetime

from markupsafe import Markup

from bench.analysis.dashboard import BatchEntry, Dashboard, Series
from bench.reporting import plots
from bench.reporting.html import templates
from bench.reporting.sections import rankings, tables
from bench.text import count, tagged


def to_html(dashboard: Dashboard) -> str:
    tops = [["experiment", "variant", "metric", *tables.FINDING]] + [
        [
            tagged(top.experiment, "simulated", top.simulated),
            top.comparison.variant,
            top.label,
            *tables.finding(top.comparison),
        ]
        for top in dashboard.top_variants
    ]
    page = templates().get_template("dashboard.html")
    return page.render(
        dashboard=dashboard,
        tops=tops,
        rankings=rankings,
        tables=tables,
        trend=_trend,
        day=date.fromtimestamp,
        count=count,
    )


def _trend(series: Series) -> tuple[list[str], Markup] | None:
    """Return the names of the variants that are drawn, and the chart."""
    entries = series.trend()
    if len(entries) < 2:
        return None
    names = [comparison.variant for comparison in entries[-1].results][: len(plots.SERIES)]
    by_batch = [{comparison.variant: comparison for comparison in entry.results} for entry in entries]
    return names, plots.over_batches([[found.get(name) for found in by_batch] for name in names], _labels(entries))


def _labels(entries: list[BatchEntry]) -> list[str]:
    """Date the batches, as finely as it takes to tell them apart."""
    moments = [datetime.fromtimestamp(entry.created) for entry in entries]
    day = "%d %b" if moments[0].year == moments[-1].year else "%d %b %y"
    for form in (day, f"{day}\n%H:%M", f"{day}\n%H:%M:%S"):
        labels = [moment.strftime(form) for moment in moments]
        if len(set(labels)) == len(labels):
            return labels
    return [f"{moment:{day}}\n#{number}" for number, moment in enumerate(moments, 1)]
