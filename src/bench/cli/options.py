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
    if span := re.fullmatch(r"(\d+(?:\.\d+)?) ?([smhd])", text):
        return time.time() + float(span[1]) * SECONDS_IN[span[2]]
    now = datetime.now()
    try:
        if clock := re.fullmatch(r"(\d\d?):(\d\d)(?::(\d\d))?", text):
            moment = now.replace(hour=int(clock[1]), minute=int(clock[2]), second=int(clock[3] or 0))
            return (moment if moment > now else moment + timedelta(days=1)).timestamp()
        return datetime.fromisoformat(text).timestamp()
    except ValueError:
        raise BadParameter("write a time like 07:30 or 2027-03-01T07:30, or a span like 8h.") from None


def parse_filters(filters: list[str] | None) -> dict[str, str]:
    pairs = [text.partition("=") for text in filters or ()]
    if not all(key and value for key, _, value in pairs) or len({key for key, _, _ in pairs}) < len(pairs):
        raise BadParameter("write it like category=ui, once for each key.", param_hint="--where")
    return {key.strip(): value.strip() for key, _, value in pairs}


def parse_day(text: str) -> date:
    try:
        if ago := re.fullmatch(r"(\d{1,5}) ?d", text):
            return date.today() - timedelta(days=int(ago[1]))
        return date.fromisoformat(text)
    except ValueError:
        raise BadParameter("write a date like 2027-03-01, or days ago like 30d.") from None


def begin(*, yes: bool = False) -> "Display":
    """Every command first puts back what a killed swap left."""
    from bench.cli.progress import Display
    from bench.workflows.support.inputs import recover

    recover(display := Display(agrees=yes))
    return display


def show_report(made: "Report", display: "Display", *, as_json: bool, in_full: bool = False) -> None:
    from bench.analysis.summary.experiment import Summary
    from bench.reporting.ablation import show_ablation
    from bench.reporting.terminal import show, wide_console

    if as_json:
        print(made.summary.model_dump_json(indent=2))
    elif isinstance(made.summary, Summary):
        show(made.summary, wide_console(), in_full=in_full)
    else:
        show_ablation(made.summary, wide_console())
    display.say(f"Report: {short_path(made.html)}")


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
    Option(parser=parse_time, metavar="TIME", help="Start nothing after this: 07:30, 2027-03-01T07:30 or 8h."),
]
MaxRuns = Annotated[int | None, Option(min=1, metavar="N", help="Make at most this many runs now.")]
Where = Annotated[list[str] | None, Option(metavar="KEY=VALUE", help="Run only the prompts with this metadata or id.")]
Only = Annotated[list[str] | None, Option(metavar="NAME", help="Run only this variant or group. Repeatable.")]
Cluster = Annotated[str | None, Option(metavar="ADDRESS", help="Make the calls on this Dask scheduler's workers.")]
Force = Annotated[bool, Option("--force", help="Replace the output if it exists.")]
Source = Annotated[
    Path | None,
    Option("--from", metavar="DIR", help="A config folder, or one of transcripts. Default: Claude Code's own."),
]
Projects = Annotated[list[str] | None, Option(metavar="NAME", help="Only this project: a folder, or part of its path.")]
FromDay = Annotated[date | None, Option(parser=parse_day, metavar="DATE", help="From this day: 2027-03-01 or 30d.")]
UntilDay = Annotated[date | None, Option(parser=parse_day, metavar="DATE", help="Up to and including this day.")]
