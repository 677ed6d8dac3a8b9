"""The verdicts on a terminal."""

from collections.abc import Mapping, Sequence
from functools import partial

from rich import box
from rich.console import Console
from rich.table import Table
from rich.text import Text

from bench.analysis.summary.experiment import Summary
from bench.analysis.summary.judge import RaterAgreement
from bench.reporting.sections import judge_tables, tables, verdicts
from bench.reporting.sections.judge_text import ABOUT_TRUST
from bench.reporting.sections.optional import optional_sections
from bench.reporting.sections.terms import terms_in
from bench.text import count, listing, printable

MAX_ROWS = 25


def wide_console() -> Console:
    return Console(width=None if Console().is_terminal else 160)


def line(console: Console, lead: str, rest: str = "", style: str = "bold") -> None:
    console.print(
        Text.assemble((printable(lead), style), " " if lead and rest else "", printable(rest)), soft_wrap=True
    )


def show(summary: Summary, console: Console, *, in_full: bool = False) -> None:
    _show_answer(verdicts.answer(summary), console)
    say = partial(line, console)
    shown, folded = tables.split_metrics(summary)
    optional = [section for section in optional_sections(summary) if in_full or not section.is_minor]
    explained: set[str] = set()

    def show_table(grid: tables.TableCells, labels: int, caption: str = "") -> None:
        console.print(table(grid, labels))
        if caption:
            say("", caption)
        new_terms = {term: meaning for term, meaning in terms_in([grid]).items() if term not in explained}
        explain(console, new_terms)
        explained.update(new_terms)

    distances = verdicts.about_setpoints(summary.setpoints) if summary.setpoints else ""
    show_table(tables.means(summary, shown), 1, distances)
    explain(console, tables.run_count_terms(summary))
    if folded:
        say("", f"No clear difference in: {listing((summary.metrics[name].label for name in folded), 20)}.")
    comparisons = tables.comparisons(summary, summary.leading)
    if len(comparisons) > 1 and not any(section.id == "ranking" for section in optional):
        show_table(comparisons, 2)
    if summary.drift and summary.drift.descriptive:
        say("", f"Drift over turns is descriptive, with {count(summary.drift.sequences, 'sequence')}; see the report.")
    elif tables.drifting_metrics(summary):
        show_table(tables.drift(summary), 2, verdicts.about_drift(summary))
    for section in optional:
        hidden = len(section.grid) - 1 - MAX_ROWS
        more = f"{hidden:,} more are in the report. " if hidden > 0 else ""
        show_table(section.grid[: MAX_ROWS + 1], section.labels, more + section.caption)
    for note in summary.notes:
        say("Note:", note, "yellow")


def _show_answer(answer: verdicts.Answer, console: Console) -> None:
    say = partial(line, console)
    for label, text in answer.warnings:
        say(f"{label}.", text, "bold yellow")
    for text in answer.tested:
        say("", text)
    console.print()
    for statement in answer.statements:
        say(statement.claim)
        for detail in statement.details:
            say("", f"  {detail}")
    for text in answer.remarks:
        say("", text)
    console.print()
    say("Next:", answer.next_step)
    if answer.further:
        console.print()
        say(f"{answer.further_title}:")
    for variant, text in answer.further.items():
        say(f"  {variant}:", text, "")
    if answer.about_judge:
        console.print()
        say("", " ".join(answer.about_judge))


def explain(console: Console, terms: Mapping[str, str]) -> None:
    for term, meaning in terms.items():
        console.print(Text(f"{term}: {meaning}", "dim"), soft_wrap=True)


def show_calibration(agreement_records: Sequence[RaterAgreement], console: Console) -> None:
    console.print(table(judge_tables.calibration(agreement_records, {}), labels=2))
    console.print(ABOUT_TRUST, highlight=False, soft_wrap=True)


def table(grid: tables.TableCells, labels: int) -> Table:
    made = Table(box=box.SIMPLE_HEAD, pad_edge=False, collapse_padding=True)
    for index, heading in enumerate(grid[0]):
        is_text = index < labels or heading in ("verdict", "advice")
        made.add_column(Text(printable(heading)), justify="left" if is_text else "right", overflow="fold")
    for row in grid[1:]:
        made.add_row(*(Text(printable(cell)) for cell in row))
    return made
