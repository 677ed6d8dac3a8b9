"""Means, slopes and pass rates."""

import math
from collections.abc import Mapping, Sequence

from scipy import special

from bench.stats.paired import ALPHA


def clustered_mean(clusters: Sequence[Sequence[float]]) -> tuple[float, tuple[float, float] | None]:
    """Return the mean of counts, with an interval that allows for those of one cluster being alike."""
    size = sum(map(len, clusters))
    groups = len(clusters)
    mean = sum(map(sum, clusters)) / size
    if groups < 2:
        return mean, None
    squares = max(sum((sum(cluster) - mean * len(cluster)) ** 2 for cluster in clusters), 1)  # one count's worth
    reach = float(special.stdtrit(groups - 1, 1 - ALPHA / 2)) * math.sqrt(squares * groups / (groups - 1)) / size
    return mean, (mean - reach, mean + reach)


def slope(points: Mapping[float, float]) -> float:
    """Return the slope of the least-squares line. It is exactly 0 if the values are level."""
    centre = sum(points) / len(points)
    first = next(iter(points.values()))
    return sum((x - centre) * (y - first) for x, y in points.items()) / sum((x - centre) ** 2 for x in points)


def pass_at(k: int, passes: int, runs: int) -> tuple[float, float]:
    """Estimate without bias the chance that one of `k` runs passes, and the chance that all of them do."""
    draws = math.comb(runs, k)
    return 1 - math.comb(runs - passes, k) / draws, math.comb(passes, k) / draws
