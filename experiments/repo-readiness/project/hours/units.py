"""Time is whole minutes and money is whole cents, everywhere but in text."""

import re

from hours import HoursError


def parse_duration(text):
    """1h30m, 45m, 1.5h or a span such as 09:00-10:30."""
    if match := re.fullmatch(r"(\d+(?:\.\d+)?)h", text):
        minutes = int(float(match[1]) * 60)
    elif match := re.fullmatch(r"(?:(\d+)h)?(\d+)m", text):
        minutes = int(match[1] or 0) * 60 + int(match[2])
    elif match := re.fullmatch(r"(\d\d?:\d\d)-(\d\d?:\d\d)", text):
        minutes = _since_midnight(match[2]) - _since_midnight(match[1])
    else:
        raise HoursError(f"{text!r} is not a duration")
    if minutes <= 0:
        raise HoursError(f"{text!r} is shorter than a minute")
    return minutes


def _since_midnight(clock):
    hour, minute = map(int, clock.split(":"))
    if hour > 23 or minute > 59:
        raise HoursError(f"{clock!r} is not a time of day")
    return hour * 60 + minute


def format_duration(minutes):
    hours, rest = divmod(minutes, 60)
    if hours and rest:
        return f"{hours}h{rest:02}m"
    return f"{hours}h" if hours else f"{rest}m"


def parse_money(text):
    match = re.fullmatch(r"(\d+)(?:\.(\d\d))?", text)
    if not match:
        raise HoursError(f"{text!r} is not an amount")
    return int(match[1]) * 100 + int(match[2] or 0)


def format_money(cents):
    return f"{cents // 100}.{cents % 100:02}"
