"""Reading a CSV file as spreadsheets save it."""

import csv
import io
import itertools
import re
from collections.abc import Collection, Iterator, Sequence
from dataclasses import dataclass
from pathlib import Path

from bench.errors import InputError
from bench.experiment.document import Place
from bench.experiment.files import MB, read_text
from bench.words import suggestion

MAX_TABLE_BYTES = 128 * MB
HEADER_WITHIN_ROWS = 30


@dataclass
class Table:
    columns: list[str]
    rows: list[tuple[int, dict[str, str]]]  # each with its line number
    separator: str


def column_name(heading: str) -> str:
    return re.sub(r"\s+", "_", heading.strip().lower())


def read_table(path: Path, required: Sequence[Sequence[str]]) -> Table:
    """The table under the first row that has a column from each group of `required`, whatever the separator."""
    text = read_text(path, MAX_TABLE_BYTES).replace("\n\ufeff", "\n")  # where files were joined
    csv.field_size_limit(MAX_TABLE_BYTES)
    headers = [
        (sum(bool(cell.strip()) for cell in cells) > 1, -line, len(cells), separator)
        for separator in ",;\t|"
        for line, cells in itertools.islice(_rows(text, separator, path, strict=False), HEADER_WITHIN_ROWS)
        if all({column_name(cell) for cell in cells} & set(group) for group in required)
    ]
    if not headers:
        wanted = " and ".join(repr(group[0]) for group in required)
        raise Place(path).error(f"found no header row with {wanted}. Name the columns in the first row.")
    _, header_line, _, separator = max(headers, key=lambda header: header[:3])  # a lone word may be a title
    rows = itertools.dropwhile(lambda row: row[0] < -header_line, _rows(text, separator, path, strict=True))
    columns = [column_name(cell) for cell in next(rows)[1]]
    if twice := next((name for name in columns if name and columns.count(name) > 1), None):
        raise Place(path, line=-header_line).error(f"the column {twice!r} appears twice. Remove or rename one.")

    table = Table([name for name in columns if name], [], separator)
    width = max(place for place, name in enumerate(columns, 1) if name)  # a header may end in separators
    for line, cells in rows:
        if any(cell.strip() for cell in cells[width:]):
            raise Place(path, line=line).error(
                f"more cells than columns. Name each column, and put quotes around text with {separator!r}."
            )
        if [column_name(cell) for cell in cells] != columns:  # joined files repeat their header
            table.rows.append(
                (line, {name: _trimmed(cell) for name, cell in zip(columns, cells, strict=False) if name})
            )
    return table


def _trimmed(cell: str) -> str:
    """Several lines may be code, whose first is indented too."""
    return cell.strip("\n").rstrip() if "\n" in cell.strip() else cell.strip()


def _rows(text: str, separator: str, path: Path, *, strict: bool) -> Iterator[tuple[int, list[str]]]:
    reader = csv.reader(io.StringIO(text), delimiter=separator, skipinitialspace=True, strict=strict)
    line = 1
    try:
        for cells in reader:
            if any(cell.strip() for cell in cells):
                yield line, cells
            line = reader.line_num + 1
    except csv.Error as error:
        raise Place(path, line=line).error(
            f"not valid CSV ({error}). Close each quote, and double inner ones."
        ) from None


def chosen(option: str, name: str | None, choices: Collection[str]) -> str | None:
    if name is None or name in choices:
        return name
    if alike := [choice for choice in choices if column_name(choice) == column_name(name)]:
        return alike[0]
    raise InputError(f"--{option}: there is no {name!r}. {suggestion(name, choices)}")
