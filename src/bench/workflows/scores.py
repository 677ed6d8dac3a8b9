"""A batch's scores, as its experiment now defines them."""

import os

import pandas as pd

from bench.analysis.scores.from_batch import Scorer
from bench.analysis.scores.table import score_table, turn_table
from bench.errors import Damaged, InputError, Interrupted, Stopped
from bench.progress import Observer
from bench.running.checks import make_checks, unmade_checks
from bench.running.session import RunSession
from bench.store.batch import Batch
from bench.store.damage import damaged_runs
from bench.store.results import find_batch
from bench.text import count, listing, short_path
from bench.workflows.support.inputs import BatchName, follow_own_file, load
from bench.workflows.support.ownership import checks_run_only_what_is_in, own_file_of


def scores(batch: BatchName = None, *, by_turn: bool = False) -> pd.DataFrame:
    """Return one row for each score: variant, prompt, sample, metric, value. A rehearsal's rows also say `simulated`.

    `by_turn` gives the per-turn metrics instead, with a row for each `turn`.
    """
    scorer = scorer_of(find_batch(batch), Observer())
    make_table = turn_table if by_turn else score_table
    table = make_table(values for _, values in scorer)
    return table.assign(simulated=True) if scorer.batch.header.simulated else table


def scorer_of(batch: Batch, observer: Observer) -> Scorer:
    """Get a batch ready for a table, which has no place to say that a row is lost. Raises Damaged if one would be."""
    damaged = damaged_runs(batch)
    if damaged:
        files = listing((short_path(batch.run_path(key)) for key in damaged), 2)
        raise Damaged(
            f"{count(len(damaged), 'run file')} can't be read, being damaged: {files}. Restore or delete each, "
            f"or run them again with `bench resume {short_path(batch.folder)}`."
        )
    follow_own_file(batch, observer)
    checks_made(batch, observer)
    return Scorer(batch)


def checks_made(batch: Batch, observer: Observer) -> bool:
    """Make the workspace checks that lack a result, and say whether all could be made."""
    if not os.access(batch.folder, os.W_OK):
        return False
    if not (own_file_of(batch) and batch.is_at_home):
        if not any(unmade_checks(batch)):
            return True
        if not _runs_only_own_commands(batch):
            observer.say(
                f"Some checks weren't made: they would run the commands stored in {batch.id}, which no experiment of "
                f"this project has. If you trust those, make them with `bench resume {short_path(batch.folder)}`."
            )
            return False
    try:
        with RunSession(batch, observer) as session:
            make_checks(session)
    except Interrupted:
        raise
    except Stopped as stop:
        observer.say(f"Some checks couldn't be made: {stop}")
        return False
    return not (batch.missing_checks.path.exists() and any(unmade_checks(batch)))


def _runs_only_own_commands(batch: Batch) -> bool:
    """Compare a batch that was copied here with the user's file, since it may only claim to be of that."""
    file = own_file_of(batch)
    try:
        return file is not None and checks_run_only_what_is_in(batch.experiment, load(file))
    except InputError:
        return False
