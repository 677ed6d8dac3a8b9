"""A batch's scores, a row for each run."""

import csv
import json
import tempfile
from collections.abc import Iterable, Iterator
from typing import Any, TextIO

from bench.analysis.scores.from_batch import Scorer
from bench.content.csv_escape import as_text

Row = dict[str, Any]


def rows(scorer: Scorer, variant: str | None) -> Iterator[Row]:
    prompts, marks = scorer.batch.experiment.prompts, {"simulated": True} if scorer.batch.header.simulated else {}
    # A table's first variant is its baseline.
    slots = sorted(scorer.batch.plan, key=lambda planned_run: planned_run.variant != scorer.batch.scoring.baseline)
    for run in filter(
        None,
        (scorer.batch.read_run(planned_run.key) for planned_run in slots if variant in (None, planned_run.variant)),
    ):
        labels = {"variant": run.variant, "prompt": run.prompt, "sample": run.sample, **marks, "ending": run.ending}
        if cluster := scorer.batch.scoring.clusters.get(run.prompt):
            labels["cluster"] = cluster
        scores = {
            name: int(value) if value == int(value) else value for name, value in scorer.scores(run).values.items()
        }
        yield labels | scores | {f"metadata.{key}": value for key, value in prompts[run.prompt].metadata.items()}


def write_csv(all_rows: Iterable[Row], out: TextIO) -> None:
    """The header needs every row's columns, so the rows wait on disk."""
    columns: dict[str, None] = {}
    with tempfile.TemporaryFile("w+") as waiting:
        for row in all_rows:
            columns |= dict.fromkeys(row)
            waiting.write(json.dumps(row) + "\n")
        waiting.seek(0)
        names, writer = sorted(columns, key=lambda name: name.startswith("metadata.")), csv.writer(out)
        writer.writerow(map(_cell, names))
        writer.writerows([_cell(row.get(name)) for name in names] for row in map(json.loads, waiting))


def _cell(value: Any) -> Any:
    if isinstance(value, list | dict):
        return json.dumps(value, ensure_ascii=False)
    return as_text(value) if isinstance(value, str) else value
