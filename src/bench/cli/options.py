"""What several commands share: arguments, options and their first step."""

import re
import time
from datetime import date, datetime, timedelta
from pathlib import Path
from typing import TYPE_CHECKING, Annotated

from typer import Argument, BadParameter, Option

from bench.text import SECONDS_IN, short_path

if TYPE_CHECKING:
    from bench.cli.progress import Display
    from bench.workflows.report import Report


def parse_time(text: str) -> float:
    """Turn a span, a time of day or a date and time into a timestamp."""
    span = re.fullmatch(r"(\d+(?:\.\d+)?) ?([smhd])", text)
    if span:
        return time.time() + float(span[1]) * SECONDS_IN[span[2]]
    now = datetime.now()
    clock = re.fullmatch(r"(\d\d?):(\d\d)(?::(\d\d))?", text)
    try:
        if clock:
            moment = now.replace(hour=int(clock[1]), minute=int(clock[2]), second=int(clock[3] or 0))
            return (moment if moment > now else moment + timedelta(days=1)).timestamp()
        return datetime.fromisoformat(text).timestamp()
    except ValueError:
        raise BadParameter("write a time like 07:30 or 2027-03-01T07:30, or a span like 8h.") from None


def parse_filters(filters: list[str] | None) -> dict[str, str]:
    values = {}
    for text in filters or ():
        key, _, value = text.partition("=")
        if not key or not value or key.strip() in values:
            raise BadParameter("write it like category=ui, once for each key.", param_hint="--where")
        values[key.strip()] = value.strip()
    return values


def parse_day(text: str) -> date:
    ago = re.fullmatch(r"(\d{1,5}) ?d", text)
    try:
        if ago:
            return date.today() - timedelta(days=int(ago[1]))
        return date.fromisoformat(text)
    except ValueError:
        raise BadParameter("write a date like 2027-03-01, or days ago like 30d.") from None


def begin(*, yes: bool = False) -> "Display":
    """Start a command: make its display, and put back any files that a killed swap left."""
    from bench.cli.progress import Display
    from bench.workflows.support.inputs import recover

    display = Display(agrees=yes)
    recover(display)
    return display


def show_report(report: "Report", display: "Display", *, as_json: bool, in_full: bool = False) -> None:
    from bench.analysis.summary.experiment import Summary
    from bench.reporting.ablation import show_ablation
    from bench.reporting.terminal import show, wide_console

    if as_json:
        print(report.summary.model_dump_json(indent=2))
    elif isinstance(report.summary, Summary):
        show(report.summary, wide_console(), in_full=in_full)
    else:
        show_ablation(report.summary, wide_console())
    display.say(f"Report: {short_path(report.html)}")


ExperimentFile = Annotated[Path, Argument(metavar="EXPERIMENT", help="An experiment file, or its folder.")]
New = Annotated[bool, Option("--new", help="Start a new batch instead of continuing the latest.")]
BatchName = Annotated[str | None, Argument(metavar="[BATCH]", help="A batch's folder or id. Default: the latest.")]
Jobs = Annotated[
    int | None,
    Option(
        "--jobs",
        "-j",
        min=1,
        metavar="N",
        help="Calls at once. Default: 4 on a subscription, else 8 to 16 processes or 16 API calls.",
    ),
]
Yes = Annotated[bool, Option("--yes", "-y", help="Don't ask before a large spend.")]
Json = Annotated[bool, Option("--json", help="Print the result as JSON.")]
Rehearse = Annotated[bool, Option("--rehearse", help="Use a simulated model. Spends nothing.")]
Judge = Annotated[bool, Option("--judge", help="Judge each run as it ends.")]
Until = Annotated[
    float | None,
    Option(parser=parse_time, metavar="TIME", help="Start no run after this time: 07:30, 2027-03-01T07:30 or 8h."),
]
MaxRuns = Annotated[int | None, Option(min=1, metavar="N", help="Make at most this many runs now.")]
Where = Annotated[list[str] | None, Option(metavar="KEY=VALUE", help="Run only the prompts with this metadata or id.")]
Only = Annotated[list[str] | None, Option(metavar="NAME", help="Run only this variant or group. Repeatable.")]
Cluster = Annotated[str | None, Option(metavar="ADDRESS", help="Make the calls on this Dask scheduler's workers.")]
Force = Annotated[bool, Option("--force", help="Replace the output if it exists.")]
Source = Annotated[
    Path | None,
    Option("--from", metavar="DIR", help="A config folder, or a folder of transcripts. Default: Claude Code's own."),
]
Projects = Annotated[list[str] | None, Option(metavar="NAME", help="Only this project: a folder, or part of its path.")]
FromDay = Annotated[date | None, Option(parser=parse_day, metavar="DATE", help="From this day: 2027-03-01 or 30d.")]
UntilDay = Annotated[date | None, Option(parser=parse_day, metavar="DATE", help="Up to and including this day.")]
