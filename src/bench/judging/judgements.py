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


def opponent_id(subject: Subject) -> str | None:
    return subject[1].id if len(subject) == 2 else None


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
        # Starting one byte into the last line that was read skips the rest of it.
        for offset, judgement in self.batch.judgements.with_offsets(self._read_up_to + 1):
            self._read_up_to = offset
            self.judges.add(judgement.judge)
            if judgement.is_usable or not forget_unusable:
                self._offsets[judgement.run, judgement.opponent].append(offset)

    def answers(self, subject: Subject) -> Mapping[str, Judgement]:
        """Return the latest answer to each question, by the question's key."""
        offsets = self._offsets.get((subject[0].id, opponent_id(subject)))
        if not offsets:
            return {}
        return {judgement.question: judgement for judgement in self.batch.judgements.at(offsets)}

    def panel_results(self, subject: Subject, judges: Sequence[JudgeModel] = ()) -> list[PanelResult]:
        """Combine the judges' answers to each question. By default these are the experiment's own judges."""
        answers = self.answers(subject)
        judges = judges or self.judge.members
        items = self.items(subject[0].prompt, len(subject))
        return [aggregate(item, judges, self.judge.debate_rounds, answers.get) for item in items]

    def index(self, runs: Iterable[RunRef]) -> None:
        """Note which runs there are, so that pairs can be formed."""
        self.entries = {(run.variant, run.prompt, run.sample): run for run in runs}

    def opponent(self, run: RunRef) -> RunRef | None:
        """Find the baseline's run that this one is paired with."""
        if not self.judge.pairwise or run.variant == self.baseline:
            return None
        return self.entries.get((self.baseline, run.prompt, run.sample))

    def pairwise_results(self, run: RunRef, other: RunRef) -> list[PairwiseResult]:
        """Return the result of each pairwise question, from both orders."""
        return list(map(PairwiseResult, self.panel_results((run, other)), self.panel_results((other, run))))

    def subjects(self, run: RunRef) -> Iterator[Subject]:
        """Yield all that is judged about a run: itself, and its pair in both orders."""
        yield (run,)
        opponent = self.opponent(run)
        if opponent:
            yield (run, opponent)
            yield (opponent, run)

    def state(self, run: RunRef) -> State:
        return state_of([result for subject in self.subjects(run) for result in self.panel_results(subject)])


def state_of(results: Sequence[PanelResult]) -> State:
    if any(result.needs for result in results):
        return "unjudged"
    return "scored" if all(result.is_made for result in results) else "unusable"
