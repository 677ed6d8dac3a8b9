"""Ranking blind pairs on a terminal."""

import sys

from rich import box
from rich.console import Console
from rich.table import Table
from rich.text import Text

from bench.interop.label_tables import WORDS
from bench.judging.human_pairs import Pair
from bench.text import printable
from bench.workflows.calibrate import Calibration

KEYS = "1, 2, t(ie), s(kip), u(ndo) or q(uit)"
SHOWN_OF_A_TOOL = 600


def rank(calibration: Calibration, most: int) -> None:
    """Each choice is stored at once, so any way of leaving keeps it."""
    console, unranked = Console(stderr=True), calibration.unranked()
    pairs = list(dict.fromkeys(pair.id for pair, _ in unranked))[:most]
    questions = [(pair, axis) for pair, axis in unranked if pair.id in pairs]
    position, shown = 0, None
    while position < len(questions):
        pair, axis = questions[position]
        if pair is not shown:
            console.rule(f"Pair {pairs.index(pair.id) + 1} of {len(pairs)}")
            _show(shown := pair, calibration, console)
        console.print(Text.assemble((axis.replace("_", " "), "bold"), ": ", (printable(pair.axes[axis]), "dim")))
        console.print(f"Which is better? {KEYS}: ", end="", markup=False, highlight=False)
        line = sys.stdin.readline()
        if not sys.stdin.isatty():
            console.print()
        if not line or (key := line.strip().lower()) in ("q", "quit"):
            return
        if key in ("u", "undo") and position:
            position -= 1
            calibration.undo()
        elif key in WORDS:
            calibration.choose((pair, axis, WORDS[key]))
            position += 1


def _show(pair: Pair, calibration: Calibration, console: Console) -> None:
    table = Table(box=box.MINIMAL, expand=True, pad_edge=False)
    for side in "12":
        table.add_column(side, ratio=1, overflow="fold")
    sides = [_turns(calibration.conversation(entry)) for entry in (pair.first, pair.second)]
    for number in range(max(map(len, sides))):
        table.add_row(*(turns[number] if number < len(turns) else "" for turns in sides), end_section=True)
    console.print(table)
    if expected := getattr(calibration.batch.scoring.rubrics.get(pair.first.prompt), "expected", None):
        console.print(Text.assemble(("Expected: ", "bold"), printable(expected)))


def _turns(conversation: list[dict[str, str]]) -> list[Text]:
    turns = [Text()]
    for entry in conversation:
        if "user" in entry and turns[-1]:
            turns.append(Text())
        is_said = "user" in entry or "assistant" in entry
        text = "\n".join(entry.values()) if is_said else " ".join(entry.values())[:SHOWN_OF_A_TOOL]
        lines = "\n".join(printable(line.expandtabs(4)) for line in text.split("\n"))
        turns[-1].append("\n\n" * bool(turns[-1]) + lines, "cyan" if "user" in entry else "" if is_said else "dim")
    return turns
