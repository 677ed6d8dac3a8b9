"""Anyone's score table, from a CSV file."""

import re
from collections import Counter, defaultdict
from pathlib import Path
from statistics import fmean
from typing import NamedTuple, get_args

from bench.analysis.scores.csv_factors import is_label, refuse_to_pool
from bench.analysis.scores.csv_layout import Selection, folded, read_selected
from bench.analysis.scores.csv_metrics import goals_for
from bench.analysis.scores.csv_numbers import (
    BROKEN,
    WORDS,
    graded_metrics,
    is_empty,
    is_numeric,
    read_numbers,
    spell_out_grades,
)
from bench.analysis.scores.drift import slopes
from bench.analysis.scores.goals import MetricGoals
from bench.analysis.scores.table import RunScores
from bench.content.csv_reader import Table, column_name
from bench.content.yaml_reader import SourceLocation
from bench.store.records import Ending
from bench.text import count, listing

LABELS = ("variant", "prompt", "cluster", "sample", "turn", "simulated", "ending", "unnamed:_0")
METADATA = "metadata."  # as `bench export` names those columns
CAPS = set(get_args(Ending)) - {"completed"}
TOTAL = re.compile(r"(grand |sub)?totals?|sum|mean|average|avg\.?|median|overall", re.IGNORECASE)
MIN_GROUP = 5  # prompts, for a variant's absence from all of them to be by design


class CsvScores(NamedTuple):
    runs: list[RunScores]
    metric_goals: MetricGoals
    source_notes: list[str]
    notes: list[str]
    simulated: bool
    capped: dict[str, list[str]]  # by variant, the prompt of each run whose `ending` says so
    metadata: dict[str, dict[str, str]]  # by prompt, from the columns of text that are the same in all its rows


def read_scores(path: Path, selection: Selection) -> CsvScores:
    table, source_notes = read_selected(path, selection)
    totals = _remove_totals(table)
    _require_labels(table, path)
    _unify_spellings(table)
    is_long = {"metric", "value"} <= set(table.columns)
    candidates = [name for name in table.columns if name not in LABELS and not name.startswith(METADATA)]
    if is_long:
        candidates = ["value"]
    notes = [note for name in candidates for note in spell_out_grades(table, name)]
    numeric = [name for name in candidates if is_numeric(table, name)]
    metrics = [name for name in numeric if is_long or not is_label(table, name, is_alone=len(numeric) == 1)]
    if not metrics:
        raise SourceLocation(path).error(
            "found no scores. Add a column of numbers for each metric, and a row for each run."
        )
    others = [name for name in table.columns if name not in (*LABELS, *metrics, "prompt_id")]
    others = [name for name in others if not (is_long and name == "metric")]
    pooled = refuse_to_pool(table, others, selection, path)
    for _, row in table.rows:  # where several values are pooled, each has samples of its own
        if row.get("sample"):
            row["sample"] = " ".join([row["sample"], *(folded(row.get(name, "")) for name in selection.columns)])
    runs = _runs(table, metrics, path, is_long=is_long)

    ignored = [name for name in candidates if name not in metrics and not is_empty(table, name)]
    if ignored:
        notes.append(f"These columns hold text, counters or identifiers, and aren't scores: {listing(ignored, 12)}.")
    if pooled:
        notes.append(f"Runs are pooled whatever their {listing(pooled)}. Use --where to choose among them.")
    if totals:
        notes.append(f"Left out {count(len(totals), 'row')} of totals ({listing(dict.fromkeys(totals))}).")
    values: dict[str, set[float]] = defaultdict(set)
    for run in runs:
        for metric, value in run.values.items():
            values[metric].add(value)
    graded = graded_metrics(table, metrics, is_long=is_long)
    return CsvScores(
        runs=runs,
        metric_goals=goals_for(values, graded, _clusters(table, path)),
        source_notes=source_notes,
        notes=notes,
        simulated=any(WORDS.get(row.get("simulated", "").lower()) for _, row in table.rows),
        capped=_capped(table, is_long=is_long),
        metadata=_metadata(table, others),
    )


def expected_runs(scores: CsvScores) -> Counter[tuple[str, str]]:
    """Work out how many runs each variant was meant to have on each prompt, since a table has no plan."""
    runs = Counter((run.variant, run.prompt) for run in scores.runs)
    most_of_variant: Counter[str] = Counter()
    most_on_prompt: Counter[str] = Counter()
    for (variant, prompt), number in runs.items():
        most_of_variant[variant] = max(most_of_variant[variant], number)
        most_on_prompt[prompt] = max(most_on_prompt[prompt], number)
    groups: dict[tuple[str, str], set[str]] = defaultdict(set)
    for prompt, facts in scores.metadata.items():
        for fact in facts.items():
            groups[fact].add(prompt)

    expected: Counter[tuple[str, str]] = Counter()
    for variant, samples in most_of_variant.items():
        # A variant that has no run in a whole group, such as a second benchmark, wasn't meant to run there.
        absent = [
            some for some in groups.values() if len(some) >= MIN_GROUP and not any(runs[variant, one] for one in some)
        ]
        for prompt in most_on_prompt.keys() - set().union(*absent):
            expected[variant, prompt] = min(samples, most_on_prompt[prompt])
    return expected


def _runs(table: Table, metrics: list[str], path: Path, *, is_long: bool) -> list[RunScores]:
    numbers = read_numbers(table, metrics, path)
    runs: dict[tuple[str, str, str], dict[str, dict[str, float]]] = {}
    first_lines: dict[tuple[str, ...], int] = {}
    repeats: Counter[tuple[str, ...]] = Counter()
    broken = set()
    for index, (line, row) in enumerate(table.rows):
        metric = row.get("metric", "") if is_long else ""
        turn = row.get("turn", "")
        part = row["variant"], row["prompt"], metric, turn
        repeats[part] += 1
        sample = row.get("sample") or f"row {repeats[part]}"
        first = first_lines.setdefault((*part, sample), line)
        if first != line:
            raise SourceLocation(path, line=line).error(
                f"line {first} has the same variant, prompt and sample. Remove one, or number the samples."
            )
        values = runs.setdefault((row["variant"], row["prompt"], sample), defaultdict(dict))
        if row.get("ending") == BROKEN:
            broken.add((row["variant"], row["prompt"], sample))
        for column in metrics:
            value = numbers[column][index]
            if value is not None:
                values[metric or column][turn] = value

    runs |= {key: {} for key in broken}
    samples: Counter[tuple[str, str]] = Counter()
    scores = []
    for (variant, prompt, _), values in runs.items():
        samples[variant, prompt] += 1
        means = {metric: fmean(points.values()) for metric, points in values.items()}
        by_turn = {metric: _by_turn_number(points) for metric, points in values.items() if len(points) > 1}
        scores.append(RunScores(variant, prompt, samples[variant, prompt], means | slopes(by_turn), by_turn))
    return scores


def _by_turn_number(values: dict[str, float]) -> dict[float, float]:
    """Key the values by the number in each turn's label, such as the 2 in "turn 2"."""
    matches = [(re.search(r"\d+", label), value) for label, value in values.items()]
    return {float(match[0]): value for match, value in matches if match}


def _metadata(table: Table, columns: list[str]) -> dict[str, dict[str, str]]:
    prompts = len({row["prompt"] for _, row in table.rows})
    facts = [name for name in columns if len({(row["prompt"], row.get(name)) for _, row in table.rows}) == prompts]
    return {
        row["prompt"]: {name.removeprefix(METADATA): row[name] for name in facts if row.get(name)}
        for _, row in table.rows
    }


def _clusters(table: Table, path: Path) -> dict[str, str]:
    clusters: dict[str, str] = {}
    for line, row in table.rows:
        cluster = folded(row.get("cluster", ""))
        if cluster and clusters.setdefault(row["prompt"], cluster) != cluster:
            raise SourceLocation(path, line=line).error(
                f"the prompt {row['prompt']!r} is in two clusters. Correct one, or rename the column `cluster`."
            )
    return clusters


def _capped(table: Table, *, is_long: bool) -> dict[str, list[str]]:
    endings = {
        (row["variant"], row["prompt"], row.get("sample") or ("" if is_long else line)): row["ending"]
        for line, row in table.rows
        if row.get("ending")
    }
    capped: dict[str, list[str]] = defaultdict(list)
    for (variant, prompt, _), ending in endings.items():
        if column_name(ending) in CAPS:
            capped[variant].append(prompt)
    return capped


def _remove_totals(table: Table) -> list[str]:
    """Remove the rows that only sum up others, and return their labels."""
    labels = {line: row.get("prompt") or row.get("variant", "") for line, row in table.rows}
    totals = {line: label for line, label in labels.items() if TOTAL.fullmatch(label)}
    last_lines = {row.get("variant"): line for line, row in table.rows if line not in totals}
    # A total comes last and is no sample. Any other row of that name is a task's.
    tasks = {
        row.get("prompt")
        for line, row in table.rows
        if line in totals and (row.get("sample") or line < last_lines.get(row.get("variant"), 0))
    }
    totals = {line: label for line, label in totals.items() if label not in tasks or "total" in label.lower()}
    table.rows = [(line, row) for line, row in table.rows if line not in totals]
    return list(totals.values())


def _require_labels(table: Table, path: Path) -> None:
    for line, row in table.rows:
        for column in ("variant", "prompt"):
            if not row.get(column):
                raise SourceLocation(path, line=line).error(f"the {column} is empty. Fill it in, or remove the row.")


def _unify_spellings(table: Table) -> None:
    """Make labels that differ only in case or Unicode form one label, unless the table uses them side by side."""
    for column in [name for name in ("variant", "prompt", "metric") if name in table.columns]:
        spellings = {row.get(column, "") for _, row in table.rows}
        if len(spellings) == len(set(map(folded, spellings))):
            continue
        others = [name for name in ("variant", "prompt", "metric", "sample", "turn") if name != column]
        uses = {(row.get(column, ""), *(folded(row.get(name, "")) for name in others)) for _, row in table.rows}
        if len(uses) == len({(folded(label), *beside) for label, *beside in uses}):
            first: dict[str, str] = {}
            for _, row in table.rows:
                row[column] = first.setdefault(folded(row.get(column, "")), row.get(column, ""))
