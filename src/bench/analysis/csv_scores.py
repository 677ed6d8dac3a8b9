"""Anyone's score table, from a CSV file."""

import re
from collections import Counter
from pathlib import Path

from bench.analysis.table import RunScores
from bench.experiment.document import Place
from bench.experiment.tables import Table, read_table
from bench.words import listing

LABELS = ("variant", "prompt", "sample")
MISSING = {"", "na", "n/a", "#n/a", "nan", "null", "none", "-", "–", "—"}
TRUTH = {"true": 1.0, "yes": 1.0, "pass": 1.0, "passed": 1.0, "false": 0.0, "no": 0.0, "fail": 0.0, "failed": 0.0}
DECORATION = re.compile(r"[\s$€£%'’]")
GROUPED = re.compile(r"[-+]?[1-9]\d{0,2}[.,]\d{3}")  # 1,234 and 1.234 can be read in two ways
LARGEST = 1e100
NUMBER = {
    ".": re.compile(r"[-+]?(?:(?:\d+|[1-9]\d{0,2}(?:,\d\d\d?)*,\d{3})(?:\.\d*)?|\.\d+)(?:e[-+]?\d+)?"),
    ",": re.compile(r"[-+]?(?:(?:\d+|[1-9]\d{0,2}(?:\.\d{3})+)(?:,\d*)?|,\d+)(?:e[-+]?\d+)?"),
}


def read_scores(path: Path) -> tuple[list[RunScores], list[str]]:
    """The runs, and notes on what was left out."""
    table = read_table(path, [("variant",), ("prompt", "prompt_id")])
    if "prompt" not in table.columns:
        table.columns[table.columns.index("prompt_id")] = "prompt"
        table.rows = [(line, row | {"prompt": row.get("prompt_id", "")}) for line, row in table.rows]
    for line, row in table.rows:
        if blank := next((label for label in LABELS[:2] if not row.get(label)), None):
            raise Place(path, line=line).error(f"the {blank} is empty. Fill it in, or remove the row.")
    is_long = {"metric", "value"} <= set(table.columns)
    candidates = ["value"] if is_long else [name for name in table.columns if name not in (*LABELS, "unnamed:_0")]
    metrics = [name for name in candidates if any(_is_number(_bare(row.get(name, ""))) for _, row in table.rows)]
    if not metrics:
        raise Place(path).error("found no scores. Add a column of numbers for each metric, and a row for each run.")
    mark = _decimal_mark(table, metrics, path)
    variants, prompts = _spellings(table, "variant", "prompt"), _spellings(table, "prompt", "variant")

    runs: dict[tuple[str, str, str], dict[str, float]] = {}
    seen: dict[tuple[str, ...], int] = {}
    repeats: Counter[tuple[str, ...]] = Counter()
    for line, row in table.rows:
        pair, metric = (variants[row["variant"]], prompts[row["prompt"]]), row.get("metric", "") if is_long else ""
        repeats[*pair, metric] += 1
        key = (*pair, row.get("sample") or f"row {repeats[*pair, metric]}")
        if (first := seen.setdefault((*key, metric), line)) != line:
            raise Place(path, line=line).error(
                f"line {first} has the same variant, prompt and sample. Remove one, or number the samples."
            )
        values = runs.setdefault(key, {})
        for column in metrics:
            try:
                if (value := _number(row.get(column, ""), mark)) is not None:
                    values[metric or column] = value
            except ValueError:
                place = Place(path, (column,), line)
                raise place.error(f"{row[column]!r:.40} isn't a number. Correct it, or leave it empty.") from None

    samples: Counter[tuple[str, str]] = Counter()
    scores = []
    for (variant, prompt, _), values in runs.items():
        samples[variant, prompt] += 1
        scores.append(RunScores(variant, prompt, samples[variant, prompt], values))
    ignored = [name for name in candidates if name not in metrics]
    return scores, [f"Columns that hold no numbers were left out: {listing(ignored)}."] if ignored else []


def _bare(cell: str) -> str:
    return DECORATION.sub("", cell).lower().replace("−", "-")


def _is_number(bare: str) -> bool:
    return bare in TRUTH or any(pattern.fullmatch(bare) for pattern in NUMBER.values())


def _number(cell: str, mark: str) -> float | None:
    if (bare := _bare(cell)) in MISSING or bare in TRUTH:
        return TRUTH.get(bare)
    if not NUMBER[mark].fullmatch(bare):
        raise ValueError
    value = float(bare.replace("," if mark == "." else ".", "").replace(",", "."))
    if abs(value) > LARGEST:
        raise ValueError
    return value / 100 if "%" in cell else value


def _decimal_mark(table: Table, columns: list[str], path: Path) -> str:
    """The first cell that can be read in only one way decides for the file."""
    doubtful = None
    for line, row in table.rows:
        for column in (column for column in columns if re.search("[.,]", row.get(column, ""))):
            if GROUPED.fullmatch(bare := _bare(row[column])):
                is_usual = table.separator == "," or (table.separator != ";" and "." in bare)
                doubtful = doubtful or (None if is_usual else (Place(path, (column,), line), row[column]))
            elif marks := [mark for mark, pattern in NUMBER.items() if pattern.fullmatch(bare)]:
                return marks[0]
    if doubtful:
        raise doubtful[0].error(
            f"{doubtful[1]!r} may be a decimal or a thousand. Save it without thousands separators."
        )
    return "."


def _spellings(table: Table, column: str, other: str) -> dict[str, str]:
    """Labels that differ only in case are one label, unless the table uses them side by side."""
    pairs = {(row[column], row[other].casefold()) for _, row in table.rows}
    is_distinct = len(pairs) > len({(label.casefold(), beside) for label, beside in pairs})
    first: dict[str, str] = {}
    labels = (row[column] for _, row in table.rows)
    return {label: label if is_distinct else first.setdefault(label.casefold(), label) for label in labels}
