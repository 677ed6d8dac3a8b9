"""From the judges' answers to a ruling. A single judge is a panel of one."""

from collections.abc import Callable, Sequence
from dataclasses import dataclass
from statistics import median
from typing import NamedTuple

from bench.content.files import fingerprint
from bench.experiment.model import JudgeModel
from bench.judging.questions import UNDECIDED, JudgeQuestion
from bench.store.records import Judgement


class PendingAnswer(NamedTuple):
    """An answer that a ruling is waiting for."""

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
        return not self.needs and 2 * len(self.usable) > len(self.opinions)

    @property
    def score(self) -> float | None:
        """The median on a scale, and of choices the majority's."""
        if not (scores := [one.score for one in self.opinions if one.score is not None]) or not self.is_made:
            return None
        if self.item.scale:
            return median(scores)
        return self.agreeing[0].score if 2 * len(self.agreeing) > len(scores) else UNDECIDED

    @property
    def agreeing(self) -> list[Judgement]:
        """The largest group of judges that agree with one another."""
        usable, tolerance = self.usable, self.item.tolerance
        groups = ([b for b in usable if 0 <= (b.score or 0) - (a.score or 0) <= tolerance] for a in usable)
        return max(groups, key=len, default=[])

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
    """Replays the stored answers, so that a debate goes on wherever it stopped."""
    ruling = PanelResult(item, [])
    keys = {index: item.key(judge) for index, judge in enumerate(judges)}
    opinions: dict[int, Judgement] = {}
    for number in range(rounds + 1):
        found = {index: answer for index, key in keys.items() if (answer := find(key))}
        if len(found) < len(keys):
            needs = [
                PendingAnswer(judges[n], item, key, number, ruling.usable) for n, key in keys.items() if n not in found
            ]
            return PanelResult(item, ruling.opinions, needs)
        # A judge that gives no usable reply in a debate keeps its earlier view.
        opinions |= {index: answer for index, answer in found.items() if answer.is_usable or not number}
        ruling = PanelResult(item, list(opinions.values()), rounds=number)
        if number == rounds or not ruling.dissent:
            break
        heard = [(one.score, one.reason, one.evidence) for one in ruling.usable]
        keys = {index: fingerprint(key, heard) for index, key in keys.items() if opinions[index].is_usable}
    return ruling
