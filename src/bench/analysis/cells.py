"""Numbers as spreadsheets write them."""

import re
from pathlib import Path

from bench.experiment.document import Place
from bench.experiment.tables import Table

MISSING = {"", "na", "n/a", "#n/a", "nan", "null", "none", "-", "–", "—"}
TRUTH = {"true": 1.0, "yes": 1.0, "pass": 1.0, "passed": 1.0, "false": 0.0, "no": 0.0, "fail": 0.0, "failed": 0.0}
DECORATION = re.compile(r"[$€£%]|(?<=\d)[\s'’](?=\d{3}(?!\d))|(?<!\d)\s|\s(?!\d)")
GROUPED = re.compile(r"[-+]?[1-9]\d{0,2}[.,]\d{3}")  # 1,234 and 1.234 can be read in two ways
LARGEST = 1e100
NUMBER = {  # by decimal mark
    ".": re.compile(r"[-+]?(?:(?:\d+|[1-9]\d{0,2}(?:,\d\d\d?)*,\d{3})(?:\.\d*)?|\.\d+)(?:e[-+]?\d+)?"),
    ",": re.compile(r"[-+]?(?:(?:\d+|[1-9]\d{0,2}(?:\.\d{3})+)(?:,\d*)?|,\d+)(?:e[-+]?\d+)?"),
}


def _bare(cell: str) -> str:
    return DECORATION.sub("", cell).lower().replace("−", "-")


def _marks(bare: str) -> list[str]:
    return [mark for mark, pattern in NUMBER.items() if pattern.fullmatch(bare)]


def is_numeric(table: Table, column: str) -> bool:
    cells = [bare for _, row in table.rows if (bare := _bare(row.get(column, ""))) not in MISSING]
    return bool(cells) and 2 * sum(bare in TRUTH or bool(_marks(bare)) for bare in cells) >= len(cells)


def read_numbers(table: Table, columns: list[str], path: Path) -> dict[str, list[float | None]]:
    evidence = {column: _decimal_mark(table, column) for column in columns}
    in_file = set(filter(None, evidence.values()))
    # A column that can't tell for itself follows the others and the separator, if those agree.
    likely = in_file | {"."} if table.separator == "," else in_file or set()
    fallback = likely.pop() if len(likely) == 1 else None
    return {column: _column(table, column, evidence[column] or fallback, path) for column in columns}


def _decimal_mark(table: Table, column: str) -> str | None:
    cells = (_bare(cell) for _, row in table.rows if re.search("[.,]", cell := row.get(column, "")))
    return next((marks[0] for bare in cells if not GROUPED.fullmatch(bare) and (marks := _marks(bare))), None)


def _column(table: Table, column: str, mark: str | None, path: Path) -> list[float | None]:
    values: list[float | None] = []
    are_percentages: dict[str, bool] = {}  # by metric, of which a long table's one column holds several
    for line, row in table.rows:
        if (bare := _bare(cell := row.get(column, ""))) in MISSING or bare in TRUTH:
            values.append(TRUTH.get(bare))
            continue
        place = Place(path, (column,), line)
        if mark is None and GROUPED.fullmatch(bare):
            raise place.error(f"{cell!r} may be a decimal or a thousand. Save it without thousands separators.")
        plain = bare.replace("." if mark == "," else ",", "").replace(",", ".")
        if not NUMBER[mark or "."].fullmatch(bare) or abs(value := float(plain)) > LARGEST:
            raise place.error(f"{cell!r:.40} isn't a number. Correct it, or leave it empty.")
        if value and are_percentages.setdefault(row.get("metric", ""), "%" in cell) != ("%" in cell):
            raise place.error("some cells are percentages and some aren't. Write them all one way.")
        values.append(value / 100 if "%" in cell else value)
    _refuse_words_among_numbers(table, column, values, path)
    return values


def _refuse_words_among_numbers(table: Table, column: str, values: list[float | None], path: Path) -> None:
    """Among seconds, "failed" isn't 0."""
    measured = {
        row.get("metric") for (_, row), value in zip(table.rows, values, strict=True) if value and not 0 <= value <= 1
    }
    for line, row in table.rows:
        if row.get("metric") in measured and _bare(cell := row.get(column, "")) in TRUTH:
            raise Place(path, (column,), line).error(
                f"{cell!r} isn't a number like the others. Leave it empty if it is missing."
            )
