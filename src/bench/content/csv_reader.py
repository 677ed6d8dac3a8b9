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
OPENS_WITH_A_QUOTATION = re.compile(r'^"[^"\n]+" +[^\s,;|"].*', re.MULTILINE)  # and goes on, so it is no quoted cell


class HeaderCandidate(NamedTuple):
    """A row that may be the header, as one separator splits it."""

    line: int
    cells: list[str]
    separator: str

    @property
    def width(self) -> int:
        return len([cell for cell in self.cells if cell.strip()])

    def has_columns(self, required: Sequence[Sequence[str]]) -> bool:
        names = set(map(column_name, self.cells))
        return all(names.intersection(group) for group in required)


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
    header = _find_header(text, path, required, fix, min_width)
    separator = header.separator if len(header.cells) > 1 else NO_SEPARATOR
    if separator == NO_SEPARATOR:
        text = OPENS_WITH_A_QUOTATION.sub(lambda line: '"' + line[0].replace('"', '""') + '"', text)
    text = _without_spaces_after_quotes(text, separator)
    rows = itertools.dropwhile(lambda row: row[0] < header.line, _rows(text, separator, path, strict=True))
    _, headings = next(rows)
    columns = [column_name(heading) for heading in headings]
    for name in columns:
        if name and columns.count(name) > 1:
            message = f"the column {name!r} appears twice. Remove or rename one."
            raise SourceLocation(path, line=header.line).error(message)

    table = Table([name for name in columns if name], [], separator)
    width = max(position for position, name in enumerate(columns, 1) if name)  # a header may end in separators
    for line, cells in rows:
        if any(cell.strip() for cell in cells[width:]):
            raise SourceLocation(path, line=line).error(
                f"more cells than columns. Name each column, and put quotes around text with {separator!r}."
            )
        if [column_name(cell) for cell in cells] != columns:  # joined files repeat their header
            row = {name: _trimmed(cell) for name, cell in zip(columns, cells, strict=False) if name}
            table.rows.append((line, row))
    return table


def _find_header(text: str, path: Path, required: Sequence[Sequence[str]], fix: str, min_width: int) -> HeaderCandidate:
    candidates = []
    for separator in ",;\t|":
        for line, cells in itertools.islice(_rows(text, separator, path, strict=False), HEADER_WITHIN_ROWS):
            candidates.append(HeaderCandidate(line, cells, separator))
    headers = [row for row in candidates if row.width >= min_width and row.has_columns(required)]
    if headers:
        return max(headers, key=lambda row: (row.width > 1, -row.line, len(row.cells)))  # a lone word may be a title

    wanted = " and ".join(repr(group[0]) for group in required)
    message = f"found no header row with {wanted}."
    if candidates:
        widest = max(candidates, key=lambda row: (row.width, -row.line))
        cells = [excerpt(cell, 30) for cell in widest.cells]
        message += f" Line {widest.line} has: {listing(cells, 40)}."
    raise SourceLocation(path).error(f"{message} {fix}")


def _without_spaces_after_quotes(text: str, separator: str) -> str:
    """Remove the spaces after each closing quote, which Python's strict reader refuses."""
    spaces = " " if separator == "\t" else " \t"
    quoted_cell = rf'(?<![^\n{separator}])( *+"(?:[^"]++|"")*+")[{spaces}]*'
    return re.sub(quoted_cell, r"\1", text) if '"' in text else text


def _trimmed(cell: str) -> str:
    """Strip a cell. One with several lines may be code, so its first line keeps its indentation."""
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
    """Find the choice that an option's value names, whatever its letter case and spacing."""
    if name is None or name in choices:
        return name
    for choice in choices:
        if column_name(choice) == column_name(name):
            return choice
    raise InputError(f"--{option}: there is no {name!r}. {suggestion(name, choices)}")
