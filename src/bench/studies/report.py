"""Reports and score tables."""

import os
from contextlib import suppress
from dataclasses import dataclass
from pathlib import Path

import pandas as pd

from bench.analysis.batch_scores import Scorer
from bench.analysis.looks import look_at
from bench.analysis.summarise import chosen, summarise_batch, summarise_csv
from bench.analysis.summary import Summary
from bench.analysis.table import score_table, turn_table
from bench.errors import Interrupted, Stopped
from bench.reporting.html import to_html
from bench.reporting.markdown import to_markdown
from bench.running.job import Observer
from bench.running.sitting import Sitting
from bench.store.batch import Batch
from bench.store.disk import write_atomically
from bench.store.results import find_batch
from bench.studies.inputs import BatchName, follow_file, is_table
from bench.studies.run import make_checks
from bench.words import slug


@dataclass(frozen=True)
class Report:
    summary: Summary
    folder: Path

    @property
    def html(self) -> Path:
        return self.folder / "index.html"


def report(
    source: BatchName = None,
    *,
    baseline: str | None = None,
    primary: str | None = None,
    observer: Observer | None = None,
) -> Report:
    """Write reports/<id>/ for a batch, or for a CSV file of scores."""
    if source is not None and is_table(Path(source)):
        summary, table = summarise_csv(Path(source).absolute(), baseline, primary)
        summary.id, scorer = slug(summary.id), None
    else:
        scorer = scorer_of(find_batch(source), observer or Observer(), baseline)
        summary, table = summarise_batch(scorer, primary)
        if any(comparison.prompts for comparison in summary.comparisons):
            with suppress(PermissionError):  # a read-only copy can't be extended either
                scorer.batch.looks.append(look_at(scorer.casebook, summary.primary))
    files = {
        "index.html": to_html(summary, table, scorer),
        "summary.md": to_markdown(summary),
        "summary.json": summary.model_dump_json(indent=2) + "\n",
        ".gitignore": "*\n",  # it quotes private text
    }
    (folder := Path.cwd() / "reports" / summary.id).mkdir(parents=True, exist_ok=True)
    for name, text in files.items():
        write_atomically(folder / name, text.encode(errors="replace"))
    return Report(summary, folder)


def scores(batch: BatchName = None, *, by_turn: bool = False) -> pd.DataFrame:
    """One row for each score: variant, prompt, sample, metric, value. A rehearsal's rows also say `simulated`.

    `by_turn` gives the per-turn metrics instead, with a row for each `turn`.
    """
    scorer = scorer_of(find_batch(batch), Observer())
    table = (turn_table if by_turn else score_table)(values for _, values in scorer)
    return table.assign(simulated=True) if scorer.batch.header.simulated else table


def scorer_of(batch: Batch, observer: Observer, baseline: str | None = None) -> Scorer:
    if os.access(batch.folder, os.W_OK):
        follow_file(batch)
        try:
            make_checks(Sitting(batch, observer))
        except Interrupted:
            raise
        except Stopped as stop:
            observer.say(f"Some checks couldn't be made: {stop}")
    return Scorer(batch, chosen("baseline", baseline, batch.experiment.variants))
