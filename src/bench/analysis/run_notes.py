"""What went wrong around the model in a batch's runs, such as a hook that failed, with each thing said once."""

from collections import Counter, defaultdict
from collections.abc import Iterable, Iterator

from bench.agents.host.shell_environment import withheld_note
from bench.store.records import CheckResult, Run
from bench.text import count, listing

MAX_NOTES = 20  # a hook may word its error differently in each run


class RunNotes:
    def __init__(self) -> None:
        self._runs: dict[str, Counter[str]] = defaultdict(Counter)  # by note and by variant

    def add(self, run: Run, checks: Iterable[CheckResult | None], label: str | None = None) -> None:
        notes = [withheld_note("a check that failed", check.withheld) for check in checks if check and check.withheld]
        for note in dict.fromkeys([*run.notes, *notes]):
            self._runs[note][label or run.variant] += 1

    def lines(self) -> Iterator[str]:
        notes = sorted(self._runs.items(), key=lambda item: -item[1].total())
        for note, runs in notes[:MAX_NOTES]:
            yield f"{listing(sorted(runs))}, in {count(runs.total(), 'run')}: {note}."
        if len(notes) > MAX_NOTES:
            yield f"The runs' files have {count(len(notes) - MAX_NOTES, 'more note')} of this kind."
