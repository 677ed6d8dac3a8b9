"""A table holds raw values. A column's kind says how they are shown."""

import csv
import io
from collections import namedtuple

from hours.units import format_duration, format_money

Column = namedtuple("Column", "name kind summed", defaults=["text", False])
Table = namedtuple("Table", "columns rows")

KINDS = {"text": str, "duration": format_duration, "money": format_money}


def _cells(table):
    header = [column.name for column in table.columns]
    body = [[KINDS[column.kind](row[n]) for n, column in enumerate(table.columns)] for row in table.rows]
    return [header, *body]


def _totals(table):
    cells = [
        KINDS[column.kind](sum(row[n] for row in table.rows)) if column.summed else ""
        for n, column in enumerate(table.columns)
    ]
    return ["total", *cells[1:]]


def as_text(table):
    lines = [*_cells(table), _totals(table)]
    for n, column in enumerate(table.columns):
        width = max(len(line[n]) for line in lines)
        for line in lines:
            line[n] = line[n].ljust(width) if column.kind == "text" else line[n].rjust(width)
    return "".join("  ".join(line).rstrip() + "\n" for line in lines)


def as_csv(table):
    out = io.StringIO()
    csv.writer(out, lineterminator="\n").writerows(_cells(table))
    return out.getvalue()


FORMATS = {"text": as_text, "csv": as_csv}
