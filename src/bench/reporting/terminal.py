"""The verdicts on a terminal."""

from rich import box
from rich.console import Console
from rich.table import Table
from rich.text import Text

from bench.analysis.summary import Summary
from bench.reporting import grids, sentences
from bench.words import printable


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
        console.print(_table(grids.drift(summary), labels=2))
        line("", sentences.about_drift(summary))
    for note in summary.notes:
        line("Note:", note, "yellow")


def _table(grid: grids.Grid, labels: int) -> Table:
    table = Table(box=box.SIMPLE_HEAD, pad_edge=False, collapse_padding=True)
    for index, heading in enumerate(grid[0]):
        is_text = index < labels or heading == "verdict"
        table.add_column(Text(printable(heading)), justify="left" if is_text else "right", overflow="fold")
    for row in grid[1:]:
        table.add_row(*(Text(printable(cell)) for cell in row))
    return table
