"""Where a batch's judging stands: the questions as they now are, and the stored answers to them."""

from array import array
from collections import defaultdict
from collections.abc import Iterable, Iterator, Mapping, Sequence
from typing import Literal, NamedTuple

from bench.experiment.model import JudgeModel
from bench.judging.panel import PanelResult, aggregate
from bench.judging.question_set import QuestionSet
from bench.judging.scores import PairwiseResult
from bench.store.batch import Batch
from bench.store.records import Judgement, Run

State = Literal["scored", "unusable", "unjudged"]


class RunRef(NamedTuple):
    """A run, without its transcript."""

    id: str
    key: str
    variant: str
    prompt: str
    sample: int

    @classmethod
    def of(cls, run: Run) -> "RunRef":
        return cls(run.id, run.key, run.variant, run.prompt, run.sample)


Subject = tuple[RunRef] | tuple[RunRef, RunRef]  # one run, or a pair in the order in which it is shown


class JudgementIndex(QuestionSet):
    def __init__(self, batch: Batch, baseline: str | None = None, *, forget_unusable: bool = False) -> None:
        super().__init__(batch.scoring, lambda: batch.experiment)
        self.batch = batch
        self.baseline = baseline or self.scoring.baseline
        self.entries: dict[tuple[str, str, int], RunRef] = {}
        self.judges: set[str] = set()  # all that have answered, also in the past
        # Only where each answer lies is held, since a large batch has millions.
        self._offsets: dict[tuple[str, str | None], array[int]] = defaultdict(lambda: array("Q"))
        self._read_up_to = -1
        self.refresh(forget_unusable=forget_unusable)

    def refresh(self, *, forget_unusable: bool = False) -> None:
        """Take in the answers that have been stored since."""
        for offset, one in self.batch.judgements.with_offsets(self._read_up_to + 1):  # which skips that line's rest
            self._read_up_to = offset
            self.judges.add(one.judge)
            if one.is_usable or not forget_unusable:
                self._offsets[one.run, one.opponent].append(offset)

    def answers(self, case: Subject) -> Mapping[str, Judgement]:
        """By question, the latest."""
        offsets = self._offsets.get((case[0].id, case[1].id if len(case) == 2 else None))
        return {one.question: one for one in self.batch.judgements.at(offsets)} if offsets else {}

    def rulings(self, case: Subject, judges: Sequence[JudgeModel] = ()) -> list[PanelResult]:
        find, judges = self.answers(case).get, judges or self.judge.members
        return [
            aggregate(item, judges, self.judge.debate_rounds, find) for item in self.items(case[0].prompt, len(case))
        ]

    def index(self, entries: Iterable[RunRef]) -> None:
        """Pairs can be formed once the runs are known."""
        self.entries = {(entry.variant, entry.prompt, entry.sample): entry for entry in entries}

    def opponent(self, entry: RunRef) -> RunRef | None:
        """The baseline's run that this one is set against."""
        is_challenger = self.judge.pairwise and entry.variant != self.baseline
        return self.entries.get((self.baseline, entry.prompt, entry.sample)) if is_challenger else None

    def contests(self, entry: RunRef, other: RunRef) -> list[PairwiseResult]:
        return list(map(PairwiseResult, self.rulings((entry, other)), self.rulings((other, entry))))

    def cases(self, entry: RunRef) -> Iterator[Subject]:
        yield (entry,)
        if opponent := self.opponent(entry):
            yield from ((entry, opponent), (opponent, entry))

    def state(self, entry: RunRef) -> State:
        return state_of([ruling for case in self.cases(entry) for ruling in self.rulings(case)])


def state_of(rulings: Sequence[PanelResult]) -> State:
    if any(ruling.needs for ruling in rulings):
        return "unjudged"
    return "scored" if all(ruling.is_made for ruling in rulings) else "unusable"
