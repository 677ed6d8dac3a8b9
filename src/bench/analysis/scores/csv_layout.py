"""Which columns of someone's table name the variant and the prompt, and which rows to read."""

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
DISPLACED = "_column"  # ends the name of a column `variant` or `prompt`, if another has taken its role


@dataclass(frozen=True)
class Selection:
    variant: str | None = None  # the column
    prompt: str | None = None
    where: Sequence[tuple[str, str]] = ()  # columns and values. Several values of one column are alternatives

    @property
    def columns(self) -> list[str]:
        """List the columns that select rows, by the names that they have once the table is read."""
        names = {column_name(name) for name, _ in self.where}
        return sorted(name + DISPLACED if name in USUAL_NAMES else name for name in names)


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
    _rename(table, {role: role + DISPLACED for role in columns} | {name: role for role, name in columns.items()})
    return table, notes


def _existing(name: str, option: str, table: Table, path: Path) -> str:
    if column_name(name) not in table.columns:
        raise SourceLocation(path).error(f"{option}: there is no column {name!r}. {suggestion(name, table.columns)}")
    return column_name(name)


def values_of(table: Table, column: str) -> list[str]:
    return list(dict.fromkeys(row.get(column, "") for _, row in table.rows))


def _keep_rows(table: Table, where: Sequence[tuple[str, str]], path: Path) -> list[str]:
    wanted: dict[str, list[str]] = defaultdict(list)
    for name, value in where:
        column = _existing(name, "--where", table, path)
        known = values_of(table, column)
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
        found = [name for name in found if len(values_of(table, name)) > 1] or found
        if not found:
            continue
        # A name and an id that always go together are the same thing.
        combinations = len({tuple(row.get(name) for name in found) for _, row in table.rows})
        if any(len(values_of(table, name)) != combinations for name in found):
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


def folded(label: str) -> str:
    return unicodedata.normalize("NFKC", label).casefold()
