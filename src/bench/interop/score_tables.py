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
    batch = scorer.batch
    prompts = batch.experiment.prompts
    marks = {"simulated": True} if batch.header.simulated else {}
    # A table's first variant is its baseline.
    for planned in sorted(batch.plan, key=lambda planned: planned.variant != batch.scoring.baseline):
        run = batch.read_run(planned.key) if variant in (None, planned.variant) else None
        if run is None:
            continue
        row = {"variant": run.variant, "prompt": run.prompt, "sample": run.sample, **marks, "ending": run.ending}
        cluster = batch.scoring.clusters.get(run.prompt)
        if cluster:
            row["cluster"] = cluster
        for name, value in scorer.scores(run).values.items():
            row[name] = int(value) if value == int(value) else value
        for key, value in prompts[run.prompt].metadata.items():
            row[f"metadata.{key}"] = value
        yield row


def write_csv(all_rows: Iterable[Row], out: TextIO) -> None:
    """Write rows as CSV. The header needs every row's columns, so the rows first go to a temporary file."""
    columns: dict[str, None] = {}
    with tempfile.TemporaryFile("w+") as waiting:
        for row in all_rows:
            columns |= dict.fromkeys(row)
            waiting.write(json.dumps(row) + "\n")
        waiting.seek(0)
        names = sorted(columns, key=lambda name: name.startswith("metadata."))
        writer = csv.writer(out)
        writer.writerow(map(_cell, names))
        for row in map(json.loads, waiting):
            writer.writerow([_cell(row.get(name)) for name in names])


def _cell(value: Any) -> Any:
    if isinstance(value, list | dict):
        return json.dumps(value, ensure_ascii=False)
    return as_text(value) if isinstance(value, str) else value
