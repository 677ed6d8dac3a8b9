"""Measuring the judge against the user's own choices."""

import os
import time
from collections.abc import Sequence
from os import PathLike
from pathlib import Path

from bench.analysis.judge.agreement import against_labels, latest_labels
from bench.analysis.scores.from_batch import Scorer
from bench.analysis.summary.judge import RaterAgreement
from bench.content.atomic import write_atomically
from bench.content.files import fingerprint
from bench.errors import InputError
from bench.interop.label_tables import Choice, blank_table, read_choices, read_labels
from bench.judging.blinding import Blinder
from bench.judging.human_pairs import Pair, blind_pairs, is_current
from bench.judging.judgements import JudgementIndex, RunRef
from bench.store.records import Label
from bench.store.results import find_batch
from bench.text import suggestion
from bench.workflows.support.inputs import BatchName, follow_own_file, is_table


def calibrate(source: BatchName = None, *, labels: PathLike[str] | str | None = None) -> list[RaterAgreement]:
    """Measure how far the judge agrees with the user, in a table of choices or a batch. `labels` are added first."""
    if source is not None and is_table(Path(source)):
        return read_choices(Path(source).absolute())
    calibration = Calibration(source)
    if labels is not None:
        calibration.add_labels(Path(labels).absolute())
    return calibration.results()


class Calibration:
    """A batch's blind pairs, and the user's choices between them."""

    def __init__(self, batch: BatchName = None, axes: Sequence[str] = ()) -> None:
        self.batch = find_batch(batch)
        follow_own_file(self.batch)
        self.judgement_index = JudgementIndex(self.batch)
        self._blinder = Blinder(self.batch.experiment)
        self.judgement_index.index(map(RunRef.of, self.batch.runs()))
        self.pairs = blind_pairs(self.judgement_index)
        if not self.pairs:
            raise InputError(
                f"{self.batch.id} has no pair to rank. A pair needs a run of the baseline and one of another variant."
            )
        known = list(dict.fromkeys(axis for pair in self.pairs for axis in pair.axes))
        if not known:
            raise InputError("the judge scores nothing that pairs can be ranked on. Give it `axes` or `pairwise`.")
        for axis in axes:
            if axis not in known:
                raise InputError(f"--axis: there is no {axis!r}. {suggestion(axis, known)}")
        self.axes = list(axes) or known

    def unranked(self) -> list[tuple[Pair, str]]:
        """List each pair and axis that has no choice for the axis's current wording."""
        labels = latest_labels(self.batch.labels)
        by_question = {(frozenset((label.first, label.second)), label.axis): label for label in labels}
        unranked = []
        for pair in self.pairs:
            runs = frozenset((pair.first.id, pair.second.id))
            for axis in self.axes:
                label = by_question.get((runs, axis))
                is_ranked = label is not None and is_current(label, pair.axes)
                if axis in pair.axes and not is_ranked:
                    unranked.append((pair, axis))
        return unranked

    def conversation(self, entry: RunRef) -> list[dict[str, str]]:
        """Return a run's conversation, blinded as the judge sees it."""
        run = self.batch.read_run(entry.key)
        return self._blinder.view(run).conversation if run else []

    def choose(self, *choices: tuple[Pair, str, Choice]) -> None:
        self.batch.labels.append(
            *(
                Label(
                    first=pair.first.id,
                    second=pair.second.id,
                    axis=axis,
                    wording=fingerprint(pair.axes.get(axis)),
                    choice=choice,
                    at=time.time(),
                )
                for pair, axis, choice in choices
            )
        )

    def undo(self) -> None:
        """Take back the latest choice that still stands."""
        latest = max(latest_labels(self.batch.labels), key=lambda label: label.at, default=None)
        if latest:
            self.batch.labels.append(latest.model_copy(update={"choice": "undone", "at": time.time()}))

    def add_labels(self, path: Path) -> int:
        """Store all of a file's choices, or none if one is bad. Returns their number."""
        choices = list(read_labels(path, self.pairs))
        if not choices:
            raise InputError(f"{path.name} holds no choice. Write 1, 2 or tie under an axis.")
        self.choose(*choices)
        return len(choices)

    def export(self, path: Path, limit: int) -> int:
        """Write up to `limit` unranked pairs to a CSV file. Returns their number."""
        if os.path.lexists(path):
            raise InputError(f"{path} exists, and is left as it is. Name another file.")

        def shown(entry: RunRef) -> str:
            return "\n\n".join(f"{key}: {text}" for part in self.conversation(entry) for key, text in part.items())

        pairs = list({pair.id: pair for pair, _ in self.unranked()}.values())[:limit]
        write_atomically(path, blank_table(pairs, self.axes, shown).encode(), 0o600)
        return len(pairs)

    def results(self, scorer: Scorer | None = None) -> list[RaterAgreement]:
        scorer = scorer or Scorer(self.batch)
        labelled = {run_id for label in self.batch.labels for run_id in (label.first, label.second)}
        self.judgement_index.refresh()
        runs = {}
        for entry in self.judgement_index.entries.values():
            run = self.batch.read_run(entry.key) if entry.id in labelled else None
            if run:
                runs[entry.id] = (entry, scorer.scores(run))
        return against_labels(self.judgement_index, runs)
