"""Reading a CSV file as spreadsheets save it."""

import csv
import io
import itertools
import re
from collections.abc import Collection, Iterator, Sequence
from dataclasses import dataclass
from pathlib import Path
from typing import NamedTuple

from bench.content.files import MB, read_text
from bench.content.yaml_reader import SourceLocation
from bench.errors import InputError
from bench.text import excerpt, listing, suggestion

MAX_TABLE_BYTES = 128 * MB
HEADER_WITHIN_ROWS = 30
NO_SEPARATOR = "\x1f"  # for a table of one column, whose commas are text


class HeaderCandidate(NamedTuple):
    """A row that may be the header, as one separator splits it."""

    line: int
    cells: list[str]
    separator: str

    @property
    def width(self) -> int:
        return sum(bool(cell.strip()) for cell in self.cells)


@dataclass
class Table:
    columns: list[str]
    rows: list[tuple[int, dict[str, str]]]  # each with its line number
    separator: str


def column_name(heading: str) -> str:
    return re.sub(r"\s+", "_", heading.strip().lower())


def read_table(
    path: Path, required: Sequence[Sequence[str]], fix: str = "Name the columns in the first row.", min_width: int = 1
) -> Table:
    """Read the table under the first row that has a column from each group of `required`, whatever the separator."""
    text = read_text(path, MAX_TABLE_BYTES).replace("\n\ufeff", "\n")  # where files were joined
    csv.field_size_limit(MAX_TABLE_BYTES)
    first_rows = [
        HeaderCandidate(line, cells, separator)
        for separator in ",;\t|"
        for line, cells in itertools.islice(_rows(text, separator, path, strict=False), HEADER_WITHIN_ROWS)
    ]
    headers = [row for row in first_rows if all(set(map(column_name, row.cells)) & set(group) for group in required)]
    headers = [row for row in headers if row.width >= min_width]
    if not headers:
        wanted = " and ".join(repr(group[0]) for group in required)
        widest = max(first_rows, key=lambda row: (row.width, -row.line), default=None)
        found = (
            f" Line {widest.line} has: {listing((excerpt(cell, 30) for cell in widest.cells), 40)}." if widest else ""
        )
        raise SourceLocation(path).error(f"found no header row with {wanted}.{found} {fix}")
    header = max(headers, key=lambda row: (row.width > 1, -row.line, len(row.cells)))  # a lone word may be a title
    separator = header.separator if len(header.cells) > 1 else NO_SEPARATOR
    text = _without_spaces_after_quotes(text, separator)
    rows = itertools.dropwhile(lambda row: row[0] < header.line, _rows(text, separator, path, strict=True))
    columns = [column_name(cell) for cell in next(rows)[1]]
    if twice := next((name for name in columns if name and columns.count(name) > 1), None):
        raise SourceLocation(path, line=header.line).error(f"the column {twice!r} appears twice. Remove or rename one.")

    table = Table([name for name in columns if name], [], separator)
    width = max(place for place, name in enumerate(columns, 1) if name)  # a header may end in separators
    for line, cells in rows:
        if any(cell.strip() for cell in cells[width:]):
            raise SourceLocation(path, line=line).error(
                f"more cells than columns. Name each column, and put quotes around text with {separator!r}."
            )
        if [column_name(cell) for cell in cells] != columns:  # joined files repeat their header
            table.rows.append(
                (line, {name: _trimmed(cell) for name, cell in zip(columns, cells, strict=False) if name})
            )
    return table


def _without_spaces_after_quotes(text: str, separator: str) -> str:
    """Python's strict reader refuses a space after a closing quote."""
    spaces = " " if separator == "\t" else " \t"
    quoted_cell = rf'(?<![^\n{separator}])( *+"(?:[^"]++|"")*+")[{spaces}]*'
    return re.sub(quoted_cell, r"\1", text) if '"' in text else text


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
        raise SourceLocation(path, line=line).error(
            f"not valid CSV ({error}). Close each quote, and double inner ones."
        ) from None


def chosen(option: str, name: str | None, choices: Collection[str]) -> str | None:
    if name is None or name in choices:
        return name
    if alike := [choice for choice in choices if column_name(choice) == column_name(name)]:
        return alike[0]
    raise InputError(f"--{option}: there is no {name!r}. {suggestion(name, choices)}")
