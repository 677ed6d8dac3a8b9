"""Which columns of someone's table name the variant and the prompt, and which rows to read."""

import re
import shlex
import unicodedata
from collections import defaultdict
from collections.abc import Collection, Sequence
from dataclasses import dataclass
from pathlib import Path

from bench.content.csv_reader import Table, column_name, read_table
from bench.content.yaml_reader import SourceLocation
from bench.text import count, listing, suggestion


def _spellings(*words: str) -> tuple[str, ...]:
    return tuple(word + ending for word in words for ending in ("", "_id", "_name", "id", "-id"))


# Each role's usual names. A name in an earlier group wins over any in a later one.
USUAL_NAMES = {
    "variant": (
        ("variant",),
        _spellings("variant", "arm", "condition", "config", "configuration", "treatment"),
        _spellings("model", "agent", "system", "method", "strategy"),
    ),
    "prompt": (
        ("prompt",),
        ("prompt_id",),
        _spellings("task", "instance", "case", "test_case", "problem", "question", "scenario", "example", "item"),
    ),
}
COUNTER = re.compile(
    r"(run|trial|rep|repeat|repetition|replicate|epoch|iter|iteration|attempt|sample|round|row)"
    r"([_-]?(number|num|no\.?|nr|n|#|id|idx|index))?|(.*_)?(seed|date|timestamp)|.*_at|index|idx|#"
)
IDENTIFIER = re.compile(r"(.*_)?(id|uuid|hash|index|idx|version|exit_code|pid)")
SETTING = re.compile(r"(.*_)?(agent|model|harness|scaffold|provider|llm|effort|temperature)(_id|_name)?")
OUTCOME = re.compile(r".*(status|error|reason|result|outcome|ending|note|comment|output|answer|response|summary).*")
MAX_LEVELS = 20  # of a setting; a column with more values is free text


@dataclass(frozen=True)
class Selection:
    variant: str | None = None  # the column
    prompt: str | None = None
    where: Sequence[tuple[str, str]] = ()  # columns and values. Several values of one column are alternatives

    @property
    def columns(self) -> list[str]:
        return sorted({column_name(name) for name, _ in self.where})


def read_selected(path: Path, selection: Selection) -> tuple[Table, list[str]]:
    """Read the selected rows, with the columns `variant` and `prompt`. Also return notes on what was taken."""
    given = {"variant": selection.variant, "prompt": selection.prompt}
    names = [name for groups in USUAL_NAMES.values() for group in groups for name in group]
    names += [column_name(name) for name in given.values() if name]
    table = read_table(path, [names], "Name the columns with --variant and --prompt.", min_width=2)
    notes = _keep_rows(table, selection.where, path)

    columns = {role: _existing(name, f"--{role}", table, path) for role, name in given.items() if name}
    for role in sorted(given.keys() - columns.keys()):
        columns[role] = _usual_column(role, table, columns.values(), path)
    if columns["variant"] == columns["prompt"]:
        raise SourceLocation(path).error("--variant and --prompt name the same column. Give each its own.")
    if any(role != column for role, column in columns.items()):
        notes.insert(0, f"The variant is the column {columns['variant']}, and the prompt is {columns['prompt']}.")
    _rename(table, {role: f"{role}_column" for role in columns} | {name: role for role, name in columns.items()})
    return table, notes


def _existing(name: str, option: str, table: Table, path: Path) -> str:
    if column_name(name) not in table.columns:
        raise SourceLocation(path).error(f"{option}: there is no column {name!r}. {suggestion(name, table.columns)}")
    return column_name(name)


def _values(table: Table, column: str) -> list[str]:
    return list(dict.fromkeys(row.get(column, "") for _, row in table.rows))


def _keep_rows(table: Table, where: Sequence[tuple[str, str]], path: Path) -> list[str]:
    wanted: dict[str, list[str]] = defaultdict(list)
    for name, value in where:
        column = _existing(name, "--where", table, path)
        known = _values(table, column)
        if folded(value) not in map(folded, known):
            raise SourceLocation(path).error(f"--where: no row has {column}={value}. {suggestion(value, known)}")
        wanted[column].append(value)
    if not wanted:
        return []
    every_row = len(table.rows)
    for column, values in wanted.items():
        accepted = set(map(folded, values))
        table.rows = [(line, row) for line, row in table.rows if folded(row.get(column, "")) in accepted]
    condition = " and ".join(f"{column} is {' or '.join(values)}" for column, values in wanted.items())
    if not table.rows:
        raise SourceLocation(path).error(f"--where: there is no row where {condition}.")
    return [f"This covers the {len(table.rows):,} of {count(every_row, 'row')} where {condition}."]


def _usual_column(role: str, table: Table, taken: Collection[str], path: Path) -> str:
    every = listing(table.columns, 40)
    for group in USUAL_NAMES[role]:
        found = [name for name in group if name in table.columns and name not in taken]
        found = [name for name in found if len(_values(table, name)) > 1] or found
        if not found:
            continue
        # A name and an id that always go together are the same thing.
        combinations = len({tuple(row.get(name) for name in found) for _, row in table.rows})
        if any(len(_values(table, name)) != combinations for name in found):
            choices = " and ".join(found)
            raise SourceLocation(path).error(
                f"{choices} could each name the {role}. Choose with --{role}. The columns: {every}."
            )
        return found[0]
    single = " If every row is of one task, choose a column that never changes." if role == "prompt" else ""
    raise SourceLocation(path).error(f"no column seems to name the {role}. Choose one with --{role}: {every}.{single}")


def _rename(table: Table, names: dict[str, str]) -> None:
    if any(names.get(column, column) != column for column in table.columns):
        table.columns = [names.get(column, column) for column in table.columns]
        table.rows = [(line, {names.get(key, key): cell for key, cell in row.items()}) for line, row in table.rows]


def is_label(table: Table, column: str) -> bool:
    """Whether a column of numbers counts, identifies or configures the runs, and so is no score."""
    return bool(IDENTIFIER.fullmatch(column) or SETTING.fullmatch(column)) or _is_counter(table, column)


def _is_counter(table: Table, column: str) -> bool:
    if COUNTER.fullmatch(column):
        return True
    if table.rows[0][1].get(column) != "1":
        return False
    runs = [values for by_variant in _by_cell(table, column).values() for values in by_variant.values()]
    is_numbered = all(values == [str(number) for number in range(1, len(values) + 1)] for values in runs)
    return is_numbered and sum(len(values) > 1 for values in runs) >= 4


def refuse_to_pool(table: Table, columns: Sequence[str], selection: Selection, path: Path) -> list[str]:
    """Stop if a column holds a second factor, such as two agents, since opposite effects would cancel.

    Return the other columns with a few values that differ between the runs of one prompt.
    """
    varying = []
    for column in columns:
        levels = [value for value in _values(table, column) if value]
        is_counter = _is_counter(table, column) and not SETTING.fullmatch(column)
        if column in selection.columns or is_counter or len(levels) < 2:
            continue
        prompts = [[set(values) - {""} for values in cells.values()] for cells in _by_cell(table, column).values()]
        mixed = [cells for cells in prompts if any(len(values) > 1 for values in cells)]
        # A setting has the same values under every variant. What a run produced doesn't.
        crossed = sum(len(cells) > 1 and all(values == cells[0] for values in cells) for cells in mixed)
        is_crossed = crossed >= max(2, 0.8 * len(mixed), len(prompts) / 2) and not OUTCOME.fullmatch(column)
        if mixed and (is_crossed or SETTING.fullmatch(column)):
            raise SourceLocation(path).error(
                f"the column {column} has several values for one variant and prompt: {listing(levels)}. Pooled, their "
                f"effects could cancel. Choose one, as in --where {shlex.quote(f'{column}={levels[0]}')}. "
                "To pool them all the same, repeat --where for each."
            )
        if mixed and len(levels) <= MAX_LEVELS:
            varying.append(column)
    return varying


def _by_cell(table: Table, column: str) -> dict[str, dict[str, list[str]]]:
    """Group a column's cells by prompt, and then by variant."""
    cells: dict[str, dict[str, list[str]]] = defaultdict(lambda: defaultdict(list))
    for _, row in table.rows:
        cells[row["prompt"]][row["variant"]].append(row.get(column, ""))
    return cells


def folded(label: str) -> str:
    return unicodedata.normalize("NFKC", label).casefold()
