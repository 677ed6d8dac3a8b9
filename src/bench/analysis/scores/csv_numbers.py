"""Numbers as spreadsheets write them."""

import re
from collections import Counter
from functools import lru_cache
from pathlib import Path

from bench.content.csv_reader import Table
from bench.content.yaml_reader import SourceLocation

MISSING = {"", "na", "n/a", "#n/a", "nan", "null", "none", "-", "–", "—"}
YES_OR_NO = {"true": 1.0, "yes": 1.0, "false": 0.0, "no": 0.0}
PASS_OR_FAIL = {
    **dict.fromkeys(("pass", "passed", "correct", "success", "resolved", "solved", "✓", "✔", "✅"), 1.0),
    **dict.fromkeys(("fail", "failed", "incorrect", "failure", "unresolved", "unsolved", "✗", "✘", "❌"), 0.0),
}
WORDS = YES_OR_NO | PASS_OR_FAIL | {"partial": 0.5}
# Letters count only if the whole column is of one kind. Inspect's are correct, incorrect, partial and no answer.
LETTERS = (
    {"c": "pass", "i": "fail", "p": "partial", "n": "fail"},
    {"y": "yes", "n": "no"},
    {"t": "true", "f": "false"},
)
# Among passes and fails: a run that used up its time is an outcome, and one that broke is missing data.
OTHER_ENDINGS = {"timeout": "fail", "timed_out": "fail", "error": "", "errored": "", "skip": "", "skipped": ""}
BROKEN = "broken"  # the `ending` of such a run, whose cost and other scores are missing too
DECORATION = re.compile(r"[$€£%]|(?<=\d)[\s'’](?=\d{3}(?!\d))|(?<!\d)\s|\s(?!\d)")
GROUPED = re.compile(r"[-+]?[1-9]\d{0,2}[.,]\d{3}")  # 1,234 and 1.234 can be read in two ways
MAX_MISTAKES = 3  # different ones; a column with more is text
TEXT_NAMES = ("output", "answer", "response", "expected", "actual", "summary", "note", "notes", "comment")
LARGEST = 1e100
NUMBER = {  # by decimal mark
    ".": re.compile(r"[-+]?(?:(?:\d+|[1-9]\d{0,2}(?:,\d\d\d?)*,\d{3})(?:\.\d*)?|\.\d+)(?:e[-+]?\d+)?"),
    ",": re.compile(r"[-+]?(?:(?:\d+|[1-9]\d{0,2}(?:\.\d{3})+)(?:,\d*)?|,\d+)(?:e[-+]?\d+)?"),
}


@lru_cache(maxsize=100_000)  # each cell is looked at several times
def _bare(cell: str) -> str:
    return DECORATION.sub("", cell).lower().replace("−", "-")


def _marks(bare: str) -> list[str]:
    return [mark for mark, pattern in NUMBER.items() if pattern.fullmatch(bare)]


def spell_out_grades(table: Table, column: str) -> list[str]:
    """Rewrite a column of grades, such as C and I, as the words that are read. Return notes on what that assumed."""
    cells = {_bare(cell) for cell in {row.get(column, "") for _, row in table.rows}} - MISSING
    letters = next((kind for kind in LETTERS if cells <= kind.keys() and len(cells) > 1), {})
    if cells in ({"c"}, {"i"}) and column in ("score", "value", "grade"):
        letters = LETTERS[0]
    endings = cells & OTHER_ENDINGS.keys() if cells & WORDS.keys() else set()
    if not cells <= WORDS.keys() | endings:
        endings = set()
    words = letters | {cell: OTHER_ENDINGS[cell] for cell in endings}
    if not words:
        return []
    for _, row in table.rows:
        bare = _bare(row.get(column, ""))
        if bare in endings:
            row["ending"] = "time_cap" if words[bare] else BROKEN
        row[column] = words.get(bare, row.get(column, ""))
    meanings = {"fail": "a fail, and its run as capped", "": "a missing run"}
    return [f"In {column}, {cell!r} counts as {meanings[words[cell]]}." for cell in sorted(endings)]


def graded_metrics(table: Table, columns: list[str], *, is_long: bool) -> set[str]:
    """Find the metrics that are written as words such as PASS and FAIL."""
    return {
        row.get("metric", "") if is_long else column
        for column in columns
        for _, row in table.rows
        if _bare(row.get(column, "")) in PASS_OR_FAIL
    }


def is_empty(table: Table, column: str) -> bool:
    return all(_bare(row.get(column, "")) in MISSING for _, row in table.rows)


def is_numeric(table: Table, column: str) -> bool:
    """Whether a column is meant to hold scores. Then a cell that can't be read is a mistake, and is refused."""
    cells = Counter(row.get(column, "") for _, row in table.rows)
    filled = [cell for cell in cells if _bare(cell) not in MISSING]
    texts = [cell for cell in filled if _bare(cell) not in WORDS and not _marks(_bare(cell))]
    if texts and (len(texts) > MAX_MISTAKES or column.endswith(TEXT_NAMES)):
        return False
    return bool(filled) and 2 * sum(cells[cell] for cell in texts) <= sum(cells[cell] for cell in filled)


def read_numbers(table: Table, columns: list[str], path: Path) -> dict[str, list[float | None]]:
    evidence = {column: _decimal_mark(table, column) for column in columns}
    in_file = set(filter(None, evidence.values()))
    # A column that can't tell for itself follows the others and the separator, if those agree.
    likely = in_file | {"."} if table.separator == "," else in_file or set()
    fallback = likely.pop() if len(likely) == 1 else None
    return {column: _column(table, column, evidence[column] or fallback, path) for column in columns}


def _decimal_mark(table: Table, column: str) -> str | None:
    """Find the decimal mark of the first cell that can be read in only one way."""
    for _, row in table.rows:
        cell = row.get(column, "")
        if "." in cell or "," in cell:
            marks = _marks(_bare(cell))
            if marks and not GROUPED.fullmatch(_bare(cell)):
                return marks[0]
    return None


def _column(table: Table, column: str, mark: str | None, path: Path) -> list[float | None]:
    values: list[float | None] = []
    are_percentages: dict[str, bool] = {}  # by metric, of which a long table's one column holds several
    for line, row in table.rows:
        cell = row.get(column, "")
        bare = _bare(cell)
        if bare in MISSING or bare in WORDS:
            values.append(WORDS.get(bare))
            continue
        place = SourceLocation(path, (column,), line)
        if mark is None and GROUPED.fullmatch(bare):
            raise place.error(f"{cell!r} may be a decimal or a thousand. Save it without thousands separators.")
        plain = bare.replace("." if mark == "," else ",", "").replace(",", ".")
        if not NUMBER[mark or "."].fullmatch(bare) or abs(float(plain)) > LARGEST:
            raise place.error(f"{cell!r:.40} isn't a number. Correct it, or leave it empty.")
        value = float(plain)
        if value and are_percentages.setdefault(row.get("metric", ""), "%" in cell) != ("%" in cell):
            raise place.error("some cells are percentages and some aren't. Write them all one way.")
        values.append(value / 100 if "%" in cell else value)
    _refuse_words_among_numbers(table, column, values, path)
    return values


def _refuse_words_among_numbers(table: Table, column: str, values: list[float | None], path: Path) -> None:
    """Refuse a word such as "failed" among measurements, where it can't mean 0."""
    measured = {
        row.get("metric") for (_, row), value in zip(table.rows, values, strict=True) if value and not 0 <= value <= 1
    }
    for line, row in table.rows:
        cell = row.get(column, "")
        if row.get("metric") in measured and _bare(cell) in WORDS:
            raise SourceLocation(path, (column,), line).error(
                f"{cell!r} isn't a number like the others. Leave it empty if it is missing."
            )
