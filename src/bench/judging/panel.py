"""Combining the judges' answers into one result. A single judge is a panel of one."""

from collections.abc import Callable, Sequence
from dataclasses import dataclass
from statistics import median
from typing import NamedTuple

from bench.content.files import fingerprint
from bench.experiment.model import JudgeModel
from bench.judging.questions import UNDECIDED, JudgeQuestion
from bench.store.records import Judgement


class PendingAnswer(NamedTuple):
    """An answer that a panel is waiting for."""

    judge: JudgeModel
    item: JudgeQuestion
    key: str
    round: int = 0
    earlier: Sequence[Judgement] = ()  # the opinions that it is to weigh


@dataclass(frozen=True, slots=True)
class PanelResult:
    item: JudgeQuestion
    opinions: Sequence[Judgement]  # each judge's last
    needs: Sequence[PendingAnswer] = ()
    rounds: int = 0  # of debate

    @property
    def usable(self) -> list[Judgement]:
        return [opinion for opinion in self.opinions if opinion.is_usable]

    @property
    def is_made(self) -> bool:
        """Say whether every judge has answered, and most of them usably."""
        return not self.needs and 2 * len(self.usable) > len(self.opinions)

    @property
    def score(self) -> float | None:
        """Return the median on a scale, or else the majority's choice."""
        scores = [opinion.score for opinion in self.opinions if opinion.score is not None]
        if not scores or not self.is_made:
            return None
        if self.item.scale:
            return median(scores)
        agreeing = self.agreeing
        return agreeing[0].score if 2 * len(agreeing) > len(scores) else UNDECIDED

    @property
    def agreeing(self) -> list[Judgement]:
        """Find the largest group of judges that agree with one another."""
        usable = self.usable
        largest: list[Judgement] = []
        for lowest in usable:
            low = lowest.score or 0
            group = [opinion for opinion in usable if low <= (opinion.score or 0) <= low + self.item.tolerance]
            if len(group) > len(largest):
                largest = group
        return largest

    @property
    def dissent(self) -> list[Judgement]:
        agreeing = self.agreeing
        return [opinion for opinion in self.usable if opinion not in agreeing]

    @property
    def confidence(self) -> float:
        return len(self.agreeing) / len(self.opinions)


def aggregate(
    item: JudgeQuestion, judges: Sequence[JudgeModel], rounds: int, find: Callable[[str], Judgement | None]
) -> PanelResult:
    """Replay the stored answers round by round, so that a debate goes on wherever it stopped."""
    result = PanelResult(item, [])
    keys = {index: item.key(judge) for index, judge in enumerate(judges)}
    opinions: dict[int, Judgement] = {}
    for round_number in range(rounds + 1):
        needs = []
        for index, key in keys.items():
            answer = find(key)
            if answer is None:
                needs.append(PendingAnswer(judges[index], item, key, round_number, result.usable))
            elif answer.is_usable or round_number == 0:  # in a debate, an unusable reply leaves the earlier view
                opinions[index] = answer
        if needs:
            return PanelResult(item, result.opinions, needs)
        result = PanelResult(item, list(opinions.values()), rounds=round_number)
        if round_number == rounds or not result.dissent:
            break
        shown = [(opinion.score, opinion.reason, opinion.evidence) for opinion in result.usable]
        keys = {index: fingerprint(key, shown) for index, key in keys.items() if opinions[index].is_usable}
    return result
