"""From entries to tables."""

from collections import Counter

from hours import HoursError
from hours.tables import Column, Table

TIME = Column("time", "duration", summed=True)

GROUPS = {
    "project": lambda entry: entry.project,
    "client": lambda entry: entry.project.partition("/")[0],
    "day": lambda entry: entry.day.isoformat(),
    "week": lambda entry: entry.day.strftime("%Y-W%V"),
    "month": lambda entry: entry.day.strftime("%Y-%m"),
}


def listing(entries):
    """One row for each entry."""
    rows = [(entry.day, entry.minutes, entry.project, entry.note) for entry in entries]
    return Table([Column("day"), TIME, Column("project"), Column("note")], rows)


def summary(entries, by):
    minutes = Counter()
    for entry in entries:
        minutes[GROUPS[by](entry)] += entry.minutes
    return Table([Column(by), TIME], sorted(minutes.items()))


def rate_for(project, rates):
    """The project's own rate, or else that of the nearest project above it."""
    known = [name for name in rates if project.startswith(name)]
    if not known:
        raise HoursError(f"there is no rate for {project!r}")
    return rates[max(known, key=len)]


def invoice(entries, settings):
    """Each day's time on a project is rounded up to `round_to`. Half a cent rounds up."""
    daily = Counter()
    for entry in entries:
        daily[entry.project, entry.day] += entry.minutes
    billed = Counter()
    for (project, _), minutes in daily.items():
        billed[project] += minutes + -minutes % settings.round_to
    rows = []
    for project, minutes in sorted(billed.items()):
        rate = rate_for(project, settings.rates)
        rows.append((project, minutes, rate, (minutes * rate + 30) // 60))
    amount = Column(settings.currency, "money", summed=True)
    return Table([Column("project"), TIME, Column("rate", "money"), amount], rows)
