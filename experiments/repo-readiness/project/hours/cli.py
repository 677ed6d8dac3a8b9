"""A command returns its output. Only main() prints."""

import argparse
import sys
from pathlib import Path

from hours import HoursError, log, periods, reports, settings, tables, units


def run_add(args):
    """Write an entry to the log."""
    day, minutes = periods.parse_day(args.day), units.parse_duration(args.duration)
    entry = log.Entry(day, minutes, log.parse_project(args.project), " ".join(args.note))
    log.append(args.log, entry)
    return f"added {log.format_entry(entry)}\n"


def run_list(args):
    """Show the entries."""
    return tables.FORMATS[args.format](reports.listing(_selected(args)))


def run_report(args):
    """Add up the time."""
    return tables.FORMATS[args.format](reports.summary(_selected(args), args.by))


def run_invoice(args):
    """Work out what to bill."""
    return tables.FORMATS[args.format](reports.invoice(_selected(args), _settings(args)))


def _selected(args):
    project = log.parse_project(args.project) if args.project else ""
    return log.select(log.load(args.log), periods.parse_period(args.period), project)


def _settings(args):
    return settings.load(args.log.with_name("hours.ini"))


def _command(commands, run):
    parser = commands.add_parser(run.__name__.removeprefix("run_"), help=run.__doc__)
    parser.set_defaults(run=run)
    return parser


def _table_command(commands, run):
    parser = _command(commands, run)
    parser.add_argument("period", nargs="?", default="this-month")
    parser.add_argument("--project")
    parser.add_argument("--format", choices=tables.FORMATS, default="text")
    return parser


def build_parser():
    parser = argparse.ArgumentParser(prog="hours", description="A timesheet in a text file.")
    parser.add_argument("--log", type=Path, default="hours.txt")
    commands = parser.add_subparsers(dest="command", required=True)

    add = _command(commands, run_add)
    add.add_argument("duration")
    add.add_argument("project")
    add.add_argument("note", nargs="*")
    add.add_argument("--day", default="today")

    _table_command(commands, run_list)
    _table_command(commands, run_report).add_argument("--by", choices=reports.GROUPS, default="project")
    _table_command(commands, run_invoice)
    return parser


def main(argv):
    args = build_parser().parse_args(argv)
    try:
        print(args.run(args), end="")
    except (HoursError, OSError) as error:
        print(f"hours: {error}", file=sys.stderr)
        return 1
    return 0
