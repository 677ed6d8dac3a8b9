"""How far two raters agree."""

import math
from bisect import bisect_left
from collections import Counter
from collections.abc import Hashable, Sequence
from dataclasses import dataclass
from typing import Literal

import numpy as np

from bench.stats.paired import ALPHA

TRUSTED_KAPPA = 0.4  # the usual lower bound of "moderate" agreement
MIN_PAIRS = 10
MAX_PAIRS = 100_000  # under ten, even the chance of agreeing is a guess

Interval = tuple[float, float]


@dataclass(frozen=True)
class Agreement:
    pairs: int
    share: float
    interval: Interval
    kappa: float | None  # None if both raters always said the same one thing
    kappa_interval: Interval | None
    verdict: Literal["trusted", "not trusted", "unsettled"]
    more_pairs: int | None  # to settle it, if they go as these did


def wilson(share: float, size: int) -> Interval:
    from statsmodels.stats.proportion import proportion_confint  # half a second, which most reports needn't spend

    low, high = proportion_confint(share * size, size, ALPHA, "wilson")
    return max(float(low), 0), min(float(high), 1)


def agreement(ratings: Sequence[tuple[Hashable, Hashable]], pairs: int | None = None) -> Agreement:
    """Measure agreement and Cohen's kappa. `pairs` is the number of things rated, if some were rated twice.

    Kappa's interval is that of the agreement, on kappa's scale. The usual one has no width when all ratings agree.
    """
    size = pairs or len(ratings)
    share = sum(a == b for a, b in ratings) / len(ratings)
    first, second = (Counter(side) for side in zip(*ratings, strict=True))
    chance = sum(first[rating] * second[rating] for rating in first) / len(ratings) ** 2
    if chance == 1:
        return Agreement(size, share, wilson(share, size), None, None, "unsettled", None)

    def kappa(observed: float) -> float:
        return max((observed - chance) / (1 - chance), -1)

    def verdict(size: int) -> Literal["trusted", "not trusted", "unsettled"]:
        if size < MIN_PAIRS:
            return "unsettled"
        low, high = map(kappa, wilson(share, size))
        if low > TRUSTED_KAPPA:
            return "trusted"
        return "not trusted" if high < TRUSTED_KAPPA else "unsettled"

    low, high = interval = wilson(share, size)
    more = bisect_left(range(size, MAX_PAIRS), True, key=lambda total: verdict(total) != "unsettled")
    return Agreement(
        size,
        share,
        interval,
        kappa(share),
        (kappa(low), kappa(high)),
        verdict(size),
        more if size + more < MAX_PAIRS else None,
    )


def rank_correlation(a: Sequence[float], b: Sequence[float]) -> float | None:
    """Return Spearman's correlation, or None for fewer than five values, or with no variation."""
    ranks = []
    for values in (a, b):
        _, index, counts = np.unique(np.round(values, 9), return_inverse=True, return_counts=True)
        ranks.append((np.cumsum(counts) - counts / 2)[index])
    if len(a) < 5 or not math.prod(np.ptp(one) for one in ranks):
        return None
    return float(np.corrcoef(ranks[0], ranks[1])[0, 1])
