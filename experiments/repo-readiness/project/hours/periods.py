"""A period holds its start, and stops before its end."""

import os
import re
from collections import namedtuple
from datetime import date, timedelta

from hours import HoursError

Period = namedtuple("Period", "start end")
DAY = timedelta(days=1)


def today():
    """The only place that reads the clock."""
    fixed = os.environ.get("HOURS_TODAY")
    return date.fromisoformat(fixed) if fixed else date.today()


def parse_day(text):
    if text == "today":
        return today()
    if text == "yesterday":
        return today() - DAY
    try:
        return date.fromisoformat(text)
    except ValueError:
        raise HoursError(f"{text!r} is not a date") from None


def week_of(day):
    monday = day - day.weekday() * DAY
    return Period(monday, monday + 7 * DAY)


def month_of(day):
    first = day.replace(day=1)
    return Period(first, (first + 31 * DAY).replace(day=1))


def parse_period(text):
    """A name, a month, a day, or two days with .. between them."""
    now = today()
    if text == "all":
        return Period(date.min, date.max)
    if text == "this-week":
        return week_of(now)
    if text == "last-week":
        return week_of(now - 7 * DAY)
    if text == "this-month":
        return month_of(now)
    if text == "last-month":
        return month_of(date(now.year, now.month - 1, 1))
    if re.fullmatch(r"\d{4}-\d\d", text):
        return month_of(parse_day(f"{text}-01"))
    first, _, last = text.partition("..")
    period = Period(parse_day(first), parse_day(last or first) + DAY)
    if period.end <= period.start:
        raise HoursError(f"{text!r} ends before it starts")
    return period
