"""A batch's scores, as its experiment now defines them."""

import os

import pandas as pd

from bench.analysis.batch_scores import Scorer
from bench.analysis.table import score_table, turn_table
from bench.errors import Interrupted, Stopped
from bench.running.checks import make_checks
from bench.running.job import Observer
from bench.running.sitting import Sitting
from bench.store.batch import Batch
from bench.store.results import find_batch
from bench.studies.inputs import BatchName, follow_file


def scores(batch: BatchName = None, *, by_turn: bool = False) -> pd.DataFrame:
    """One row for each score: variant, prompt, sample, metric, value. A rehearsal's rows also say `simulated`.

    `by_turn` gives the per-turn metrics instead, with a row for each `turn`.
    """
    scorer = scorer_of(find_batch(batch), Observer())
    table = (turn_table if by_turn else score_table)(values for _, values in scorer)
    return table.assign(simulated=True) if scorer.batch.header.simulated else table


def scorer_of(batch: Batch, observer: Observer) -> Scorer:
    follow_file(batch)
    checks_made(batch, observer)
    return Scorer(batch)


def checks_made(batch: Batch, observer: Observer) -> bool:
    """Whether all could be made."""
    if not os.access(batch.folder, os.W_OK):
        return False
    try:
        with Sitting(batch, observer) as sitting:
            make_checks(sitting)
    except Interrupted:
        raise
    except Stopped as stop:
        observer.say(f"Some checks couldn't be made: {stop}")
        return False
    return True
