"""Ranking blind pairs on a terminal."""

import sys
from itertools import zip_longest

from rich import box
from rich.console import Console
from rich.table import Table
from rich.text import Text

from bench.interop.label_tables import WORDS
from bench.judging.human_pairs import Pair
from bench.text import printable
from bench.workflows.calibrate import Calibration

KEYS = "1, 2, t(ie), s(kip), u(ndo) or q(uit)"
MAX_TOOL_CHARACTERS = 600


def rank(calibration: Calibration, limit: int) -> None:
    """Ask about up to `limit` pairs. Each choice is stored at once, so any way of leaving keeps it."""
    console = Console(stderr=True)
    unranked = calibration.unranked()
    pair_ids = list(dict.fromkeys(pair.id for pair, _ in unranked))[:limit]
    questions = [(pair, axis) for pair, axis in unranked if pair.id in pair_ids]
    position = 0
    shown = None
    while position < len(questions):
        pair, axis = questions[position]
        if pair is not shown:
            console.rule(f"Pair {pair_ids.index(pair.id) + 1} of {len(pair_ids)}")
            _show(pair, calibration, console)
            shown = pair
        console.print(Text.assemble((axis.replace("_", " "), "bold"), ": ", (printable(pair.axes[axis]), "dim")))
        console.print(f"Which is better? {KEYS}: ", end="", markup=False, highlight=False)
        line = sys.stdin.readline()
        if not sys.stdin.isatty():
            console.print()
        key = line.strip().lower()
        if not line or key in ("q", "quit"):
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
    first = _turns(calibration.conversation(pair.first))
    second = _turns(calibration.conversation(pair.second))
    for left, right in zip_longest(first, second, fillvalue=Text()):
        table.add_row(left, right, end_section=True)
    console.print(table)
    rubric = calibration.batch.scoring.rubrics.get(pair.first.prompt)
    if rubric and rubric.expected:
        console.print(Text.assemble(("Expected: ", "bold"), printable(rubric.expected)))


def _turns(conversation: list[dict[str, str]]) -> list[Text]:
    turns = [Text()]
    for entry in conversation:
        text = "\n".join(entry.values())
        if "user" in entry:
            style = "cyan"
            if turns[-1]:
                turns.append(Text())
        elif "assistant" in entry:
            style = ""
        else:
            style = "dim"
            text = " ".join(entry.values())[:MAX_TOOL_CHARACTERS]
        if turns[-1]:
            turns[-1].append("\n\n")
        turns[-1].append("\n".join(printable(line.expandtabs(4)) for line in text.split("\n")), style)
    return turns
