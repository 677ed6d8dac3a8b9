"""hours.ini, which lies beside the log."""

import configparser
from types import SimpleNamespace

from hours import HoursError
from hours.log import parse_project
from hours.units import parse_duration, parse_money

# The keys of the [hours] section, each with its parser and its default. Any other key is refused.
KEYS = {
    "currency": (str.upper, "EUR"),
    "round_to": (parse_duration, "1m"),
}


def load(path):
    """An attribute for each of KEYS, and `rates`: cents an hour, by project."""
    parser = configparser.ConfigParser(interpolation=None)
    parser.read_dict({"hours": {}, "rates": {}})
    try:
        parser.read(path, encoding="utf-8")
        given = parser["hours"]
        if unknown := sorted(given.keys() - KEYS.keys()):
            raise HoursError(f"there is no setting {unknown[0]!r}")
        values = {key: parse(given.get(key, default)) for key, (parse, default) in KEYS.items()}
        rates = {parse_project(project): parse_money(rate) for project, rate in parser["rates"].items()}
    except (configparser.Error, HoursError) as error:
        raise HoursError(f"{path.name}: {error}") from None
    return SimpleNamespace(**values, rates=rates)
