"""The log: one entry to a line, as `day duration project note`. People edit it by hand."""

import re
from collections import namedtuple

from hours import HoursError
from hours.periods import parse_day
from hours.units import format_duration, parse_duration

Entry = namedtuple("Entry", "day minutes project note")


def parse_project(text):
    """A client, with any parts of its work after slashes: acme/site/search."""
    if not re.fullmatch(r"[\w-]+(/[\w-]+)*", text):
        raise HoursError(f"{text!r} is not a project")
    return text.lower()


def parse_entry(line):
    words = line.split(maxsplit=3)
    if len(words) < 3:
        raise HoursError("an entry needs a day, a duration and a project")
    note = words[3].strip() if len(words) > 3 else ""
    return Entry(parse_day(words[0]), parse_duration(words[1]), parse_project(words[2]), note)


def format_entry(entry):
    """As a line of the log, without its ending."""
    return f"{entry.day} {format_duration(entry.minutes)} {entry.project} {entry.note}".rstrip()


def is_entry(line):
    return bool(line.strip()) and not line.lstrip().startswith("#")


def read_lines(path):
    """With their endings as they are in the file."""
    return path.read_bytes().decode().splitlines(keepends=True) if path.exists() else []


def write_lines(path, lines):
    """All or nothing, so that a crash can't leave half a log."""
    draft = path.with_name(path.name + ".new")
    draft.write_bytes("".join(lines).encode())
    draft.replace(path)


def load(path):
    entries = []
    for number, line in enumerate(read_lines(path), start=1):
        if is_entry(line):
            try:
                entries.append(parse_entry(line))
            except HoursError as error:
                raise HoursError(f"{path.name}, line {number}: {error}") from None
    return entries


def append(path, entry):
    """Creates the log if there is none."""
    write_lines(path, [*read_lines(path), format_entry(entry) + "\n"])


def select(entries, period, project):
    """A project includes its parts, and an empty one stands for all."""
    chosen = [entry for entry in entries if period.start <= entry.day < period.end]
    if project:
        chosen = [entry for entry in chosen if entry.project.startswith(project)]
    return sorted(chosen, key=lambda entry: entry.day)
