"""Telling a table's scores from its counters and settings, and finding a second factor that mustn't be pooled."""

import re
import shlex
from collections import Counter, defaultdict
from collections.abc import Sequence
from pathlib import Path

from bench.analysis.scores.csv_layout import DISPLACED, Selection, values_of
from bench.analysis.scores.csv_metrics import is_recognised
from bench.content.csv_reader import Table
from bench.content.yaml_reader import SourceLocation
from bench.text import listing

COUNTER = re.compile(
    r"(run|trial|rep|repeat|repetition|replicate|epoch|iter|iteration|attempt|sample|round|row)"
    r"([_-]?(number|num|no\.?|nr|n|#|id|idx|index))?|(.*_)?(seed|date|timestamp)|.*_at|index|idx|#"
)
IDENTIFIER = re.compile(r"(.*_)?(id|uuid|hash|index|idx|version|exit_code|pid)")
SETTING = re.compile(r"(.*_)?(agent|model|harness|scaffold|provider|llm|effort|temperature)(_id|_name)?")
OUTCOME = re.compile(
    r"(.*_)?(status|error|reason|result|outcome|ending|note|comment|output|answer|response)s?|error_.*"
)
MAX_LEVELS = 20  # of a setting; a column with more values is free text
MIN_CELLS = 8  # of one variant on one prompt, to take a pattern in all of them as no accident


def is_label(table: Table, column: str, *, is_alone: bool) -> bool:
    """Whether a column of numbers counts, identifies or configures the runs, and so is no score."""
    if IDENTIFIER.fullmatch(column) or _is_counter(table, column) or column == "temperature":
        return True
    return not (is_alone or is_recognised(column)) and _is_balanced(table, column)


def _is_counter(table: Table, column: str) -> bool:
    if COUNTER.fullmatch(column):
        return True
    if table.rows[0][1].get(column) != "1":
        return False
    runs = [values for by_variant in _by_cell(table, column).values() for values in by_variant.values()]
    is_numbered = all(values == [str(number) for number in range(1, len(values) + 1)] for values in runs)
    return is_numbered and sum(len(values) > 1 for values in runs) >= 4


def _is_balanced(table: Table, column: str) -> bool:
    """Whether nearly every variant has each of the column's few values equally often on nearly every prompt."""
    levels = set(values_of(table, column))
    if not 1 < len(levels) <= MAX_LEVELS:
        return False
    cells = [Counter(values) for by_variant in _by_cell(table, column).values() for values in by_variant.values()]
    balanced = sum(cell.keys() == levels and len(set(cell.values())) == 1 for cell in cells)
    return balanced >= max(MIN_CELLS, 0.8 * len(cells))


def refuse_to_pool(table: Table, columns: Sequence[str], selection: Selection, path: Path) -> list[str]:
    """Stop if a column holds a second factor, such as two agents, since opposite effects would cancel.

    Return the other columns with a few values that differ between the runs of one prompt.
    """
    varying = []
    for column in columns:
        levels = [value for value in values_of(table, column) if value]
        is_counter = _is_counter(table, column) and not SETTING.fullmatch(column)
        if column in selection.columns or is_counter or len(levels) < 2:
            continue
        by_prompt = _by_cell(table, column)
        value_sets = [[frozenset(values) - {""} for values in cells.values()] for cells in by_prompt.values()]
        mixed = [[values for values in sets if len(values) > 1] for sets in value_sets]
        mixed = [sets for sets in mixed if sets]
        if not mixed:
            continue
        name = column.removesuffix(DISPLACED)
        if SETTING.fullmatch(column) or _is_crossed(column, mixed, len(by_prompt)):
            raise SourceLocation(path).error(
                f"the column {name} has several values for one variant and prompt: {listing(levels)}. Pooled, their "
                f"effects could cancel. Choose one, as in --where {shlex.quote(f'{name}={levels[0]}')}. "
                "To pool them all the same, repeat --where for each."
            )
        if len(levels) <= MAX_LEVELS:
            varying.append(name)
    return varying


def _is_crossed(column: str, mixed: list[list[frozenset[str]]], prompts: int) -> bool:
    """Whether variants have the same several values on a prompt. A setting has them, and what runs produce doesn't.

    `mixed` has an entry for each prompt where some variant has several values: the values of each such variant.
    """
    crossed = sum(len(sets) > len(set(sets)) for sets in mixed)
    share_of_prompts = 0.5 if column.endswith("version") else 0.1  # an agent may be upgraded during an experiment
    return not OUTCOME.fullmatch(column) and crossed >= max(2, 0.8 * len(mixed), share_of_prompts * prompts)


def _by_cell(table: Table, column: str) -> dict[str, dict[str, list[str]]]:
    """Group a column's cells by prompt, and then by variant."""
    cells: dict[str, dict[str, list[str]]] = defaultdict(lambda: defaultdict(list))
    for _, row in table.rows:
        cells[row["prompt"]][row["variant"]].append(row.get(column, ""))
    return cells
