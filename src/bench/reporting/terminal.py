"""The verdicts on a terminal."""

from collections.abc import Sequence

from rich import box
from rich.console import Console
from rich.table import Table
from rich.text import Text

from bench.analysis.judge_summary import Concord
from bench.analysis.summary import Summary
from bench.reporting import grids, judge_grids, sentences
from bench.reporting.judge_sentences import ABOUT_TRUST
from bench.words import count, printable

MOST_ROWS = 25


def wide_console() -> Console:
    return Console(width=None if Console().is_terminal else 160)


def show(summary: Summary, console: Console) -> None:
    def line(lead: str, rest: str = "", style: str = "bold") -> None:
        console.print(Text.assemble((printable(lead), style), " " * bool(lead), printable(rest)), soft_wrap=True)

    answer = sentences.answer(summary)
    for label, text in answer.warnings:
        line(f"{label}.", text, "bold yellow")
    for statement in answer.statements:
        line(statement.claim, statement.detail)
    if answer.closing:
        line("", answer.closing)
    if answer.about_judge:
        line("", " ".join(answer.about_judge))
    if answer.further:
        console.print()
        line(f"{answer.further_title}:")
    for variant, text in answer.further.items():
        line(f"  {variant}:", text, "")
    console.print(_table(grids.means(summary), labels=1))
    if summary.setpoints:
        line("", f"In brackets: the distance from {summary.setpoints.name}.")
    if summary.comparisons:
        console.print(
            _table(
                grids.comparisons(summary, [summary.primary] if summary.primary else grids.shown_metrics(summary)),
                labels=2,
            )
        )
    if grids.drifting_metrics(summary):
        if summary.drift and summary.drift.descriptive:
            line(
                "",
                f"Drift over turns is descriptive, with {count(summary.drift.sequences, 'sequence')}; see the report.",
            )
        else:
            console.print(_table(grids.drift(summary), labels=2))
            line("", sentences.about_drift(summary))
    for exhibit in judge_grids.exhibits(summary):
        console.print(_table(exhibit.grid[: MOST_ROWS + 1], exhibit.labels))
        more = f"{len(exhibit.grid) - 1 - MOST_ROWS:,} more are in the report. " * (len(exhibit.grid) > MOST_ROWS + 1)
        line("", more + exhibit.caption)
    for note in summary.notes:
        line("Note:", note, "yellow")


def show_calibration(concords: Sequence[Concord], console: Console) -> None:
    console.print(_table(judge_grids.calibration(concords, {}), labels=2))
    console.print(ABOUT_TRUST, highlight=False, soft_wrap=True)


def _table(grid: grids.Grid, labels: int) -> Table:
    table = Table(box=box.SIMPLE_HEAD, pad_edge=False, collapse_padding=True)
    for index, heading in enumerate(grid[0]):
        is_text = index < labels or heading == "verdict"
        table.add_column(Text(printable(heading)), justify="left" if is_text else "right", overflow="fold")
    for row in grid[1:]:
        table.add_row(*(Text(printable(cell)) for cell in row))
    return table
