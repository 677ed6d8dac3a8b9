"""Anyone's score table, from a CSV file."""

import re
import unicodedata
from collections import Counter, defaultdict
from pathlib import Path
from statistics import fmean
from typing import NamedTuple, get_args

from bench.analysis.cells import TRUTH, is_numeric, read_numbers
from bench.analysis.drift import slopes
from bench.analysis.table import RunScores
from bench.experiment.document import Place
from bench.experiment.tables import Table, column_name, read_table
from bench.store.records import Ending
from bench.words import count, listing

LABELS = ("variant", "prompt", "sample", "turn", "simulated", "ending", "unnamed:_0")
METADATA = "metadata."  # as `bench export` names those columns
IDENTIFIER = re.compile(r"(.*_)?(id|seed|index|idx)|#|row|run|trial|rep|repeat|replicate|epoch|date|timestamp")
CAPS = set(get_args(Ending)) - {"completed"}
TOTAL = re.compile(r"(grand |sub)?totals?|sum|mean|average|avg\.?|median|overall", re.IGNORECASE)


class CsvScores(NamedTuple):
    runs: list[RunScores]
    notes: list[str]
    simulated: bool
    capped: dict[str, list[str]]  # by variant, the prompt of each run whose `ending` says so
    metadata: dict[str, dict[str, str]]  # by prompt, from the columns of text that are the same in all its rows


def read_scores(path: Path) -> CsvScores:
    table = read_table(path, [("variant",), ("prompt", "prompt_id")])
    totals = _tidy_labels(table, path)
    is_long = {"metric", "value"} <= set(table.columns)
    candidates = (
        ["value"]
        if is_long
        else [name for name in table.columns if name not in LABELS and not name.startswith(METADATA)]
    )
    metrics = [name for name in candidates if not IDENTIFIER.fullmatch(name) and is_numeric(table, name)]
    if not metrics:
        raise Place(path).error("found no scores. Add a column of numbers for each metric, and a row for each run.")
    numbers = read_numbers(table, metrics, path)

    runs: dict[tuple[str, str, str], dict[str, dict[str, float]]] = {}
    first_lines: dict[tuple[str, ...], int] = {}
    repeats: Counter[tuple[str, ...]] = Counter()
    for index, (line, row) in enumerate(table.rows):
        pair, metric = (row["variant"], row["prompt"]), row.get("metric", "") if is_long else ""
        repeats[part := (*pair, metric, row.get("turn", ""))] += 1
        sample = row.get("sample") or f"row {repeats[part]}"
        if (first := first_lines.setdefault((*part, sample), line)) != line:
            raise Place(path, line=line).error(
                f"line {first} has the same variant, prompt and sample. Remove one, or number the samples."
            )
        values = runs.setdefault((*pair, sample), defaultdict(dict))
        for column in metrics:
            if (value := numbers[column][index]) is not None:
                values[metric or column][row.get("turn", "")] = value

    samples: Counter[tuple[str, str]] = Counter()
    scores = []
    for (variant, prompt, _), values in runs.items():
        samples[variant, prompt] += 1
        means = {metric: fmean(points.values()) for metric, points in values.items()}
        by_turn = {
            metric: {float(number[0]): value for turn, value in points.items() if (number := re.search(r"\d+", turn))}
            for metric, points in values.items()
            if len(points) > 1
        }
        scores.append(RunScores(variant, prompt, samples[variant, prompt], means | slopes(by_turn), by_turn))
    texts = [name for name in table.columns if name not in (*LABELS, *metrics, "metric", "prompt_id")]
    prompts = len({row["prompt"] for _, row in table.rows})
    facts = [name for name in texts if len({(row["prompt"], row.get(name)) for _, row in table.rows}) == prompts]
    metadata = {
        row["prompt"]: {name.removeprefix(METADATA): row[name] for name in facts if row.get(name)}
        for _, row in table.rows
    }
    ignored = [name for name in candidates if name not in metrics]
    notes = [f"Columns of text or identifiers aren't scores: {listing(ignored)}."] if ignored else []
    notes += [f"Left out {count(len(totals), 'row')} of totals ({listing(dict.fromkeys(totals))})."] if totals else []
    simulated = any(TRUTH.get(row.get("simulated", "").lower()) for _, row in table.rows)
    ended = {
        (row["variant"], row["prompt"], row.get("sample") or ("" if is_long else line)): row.get("ending", "")
        for line, row in table.rows
    }
    capped: dict[str, list[str]] = defaultdict(list)
    for (variant, prompt, _), ending in ended.items():
        if column_name(ending) in CAPS:
            capped[variant].append(prompt)
    return CsvScores(scores, notes, simulated, capped, metadata)


def _tidy_labels(table: Table, path: Path) -> list[str]:
    """Give every row its labels in one spelling. Returns those of the rows that were only totals."""
    for _, row in table.rows:
        row["prompt"] = row.get("prompt" if "prompt" in table.columns else "prompt_id", "")
    totals = {
        line: label for line, row in table.rows if TOTAL.fullmatch(label := row["prompt"] or row.get("variant", ""))
    }
    last = {row.get("variant"): line for line, row in table.rows if line not in totals}
    # A total comes last and is no sample. Any other row of that name is a task's.
    tasks = {
        row["prompt"]
        for line, row in table.rows
        if line in totals and (row.get("sample") or line < last.get(row.get("variant"), 0))
    }
    totals = {line: label for line, label in totals.items() if label not in tasks or "total" in label.lower()}
    table.rows = [(line, row) for line, row in table.rows if line not in totals]
    for line, row in table.rows:
        if blank := next((label for label in ("variant", "prompt") if not row.get(label)), None):
            raise Place(path, line=line).error(f"the {blank} is empty. Fill it in, or remove the row.")
    for column in (name for name in ("variant", "prompt", "metric") if name != "metric" or name in table.columns):
        # Labels that differ only in case or Unicode form are one label, unless the table uses them side by side.
        others = [name for name in ("variant", "prompt", "metric", "sample", "turn") if name != column]
        uses = {(row.get(column, ""), *(_folded(row.get(name, "")) for name in others)) for _, row in table.rows}
        if len(uses) == len({(_folded(label), *beside) for label, *beside in uses}):
            first: dict[str, str] = {}
            for _, row in table.rows:
                row[column] = first.setdefault(_folded(row.get(column, "")), row.get(column, ""))
    return list(totals.values())


def _folded(label: str) -> str:
    return unicodedata.normalize("NFKC", label).casefold()
