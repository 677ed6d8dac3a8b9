"""The verdicts on a terminal."""

from collections.abc import Sequence
from functools import partial

from rich import box
from rich.console import Console
from rich.table import Table
from rich.text import Text

from bench.analysis.judge_summary import Concord
from bench.analysis.summary import Summary
from bench.reporting import grids, judge_grids, sentences
from bench.reporting.exhibits import exhibits
from bench.reporting.judge_sentences import ABOUT_TRUST
from bench.words import count, printable

MOST_ROWS = 25


def wide_console() -> Console:
    return Console(width=None if Console().is_terminal else 160)


def line(console: Console, lead: str, rest: str = "", style: str = "bold") -> None:
    console.print(Text.assemble((printable(lead), style), " " * bool(lead), printable(rest)), soft_wrap=True)


def show(summary: Summary, console: Console, *, in_full: bool = False) -> None:
    answer, say = sentences.answer(summary), partial(line, console)
    tables = list(exhibits(summary))
    for label, text in answer.warnings:
        say(f"{label}.", text, "bold yellow")
    for statement in answer.statements:
        say(statement.claim, statement.detail)
    for text in filter(None, [answer.closing, " ".join(answer.about_judge)]):
        say("", text)
    if answer.further:
        console.print()
        say(f"{answer.further_title}:")
    for variant, text in answer.further.items():
        say(f"  {variant}:", text, "")
    console.print(table(grids.means(summary), labels=1))
    if summary.setpoints:
        say("", f"In brackets: the distance from {summary.setpoints.name}.")
    if any(c.prompts for c in summary.comparisons) and not any(one.id == "ranking" for one in tables):
        metrics = [summary.primary] if summary.primary else grids.shown_metrics(summary)
        console.print(table(grids.comparisons(summary, metrics), labels=2))
    if summary.drift and summary.drift.descriptive:
        say("", f"Drift over turns is descriptive, with {count(summary.drift.sequences, 'sequence')}; see the report.")
    elif grids.drifting_metrics(summary):
        console.print(table(grids.drift(summary), labels=2))
        say("", sentences.about_drift(summary))
    for exhibit in (exhibit for exhibit in tables if in_full or not exhibit.is_minor):
        console.print(table(exhibit.grid[: MOST_ROWS + 1], exhibit.labels))
        more = f"{len(exhibit.grid) - 1 - MOST_ROWS:,} more are in the report. " * (len(exhibit.grid) > MOST_ROWS + 1)
        say("", more + exhibit.caption)
    for note in summary.notes:
        say("Note:", note, "yellow")


def show_calibration(concords: Sequence[Concord], console: Console) -> None:
    console.print(table(judge_grids.calibration(concords, {}), labels=2))
    console.print(ABOUT_TRUST, highlight=False, soft_wrap=True)


def table(grid: grids.Grid, labels: int) -> Table:
    made = Table(box=box.SIMPLE_HEAD, pad_edge=False, collapse_padding=True)
    for index, heading in enumerate(grid[0]):
        is_text = index < labels or heading in ("verdict", "proposal")
        made.add_column(Text(printable(heading)), justify="left" if is_text else "right", overflow="fold")
    for row in grid[1:]:
        made.add_row(*(Text(printable(cell)) for cell in row))
    return made
