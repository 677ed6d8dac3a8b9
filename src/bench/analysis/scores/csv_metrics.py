"""What a table's metric means, going by its name."""

import re
from collections.abc import Collection, Mapping

from bench.analysis.scores.goals import MetricGoals
from bench.experiment.metric_info import COST, PASSED, MetricInfo, info_of

MONEY = {"cost", "usd", "dollars", "spend", "price"}
TOKENS = {"token", "tokens"}
TIME = {"time", "seconds", "secs", "sec", "ms", "minutes", "duration", "latency", "elapsed", "runtime", "wall"}
# More of these may be better, as in `tokens_per_second` and `cache_read_tokens`.
NO_DIRECTION = {"per", "rate", "ratio", "share", "saved", "saving", "savings", "cache", "cached", "score", "left"}
PASS_NAME = re.compile(r"(is_|\w*tests?_|task_)?(pass|passed|pass_rate|resolved|solved|success|correct|accuracy)")


def goals_for(
    values: Mapping[str, Collection[float]], graded: Collection[str], clusters: Mapping[str, str]
) -> MetricGoals:
    """Recognise pass rates and spending. The `graded` metrics were written as words such as PASS and FAIL."""
    known: dict[str, MetricInfo] = {}
    roles = {metric: metric for metric in (PASSED, COST) if metric in values}
    for metric, some in values.items():
        words = set(re.split(r"[\W_]+", metric.lower()))
        is_rate = all(0 <= value <= 1 for value in some)
        if info_of(metric).source not in ("own", "reward"):
            continue
        if is_rate and (metric in graded or PASS_NAME.fullmatch(metric.lower())):
            is_first = roles.setdefault(PASSED, metric) == metric
            label = "pass rate" if is_first else f"pass rate of {info_of(metric).label}"
            known[metric] = MetricInfo(label, "higher", scale=(0, 1))
        elif words & (MONEY | TOKENS | TIME) and min(some) >= 0 and not set(some) <= {0, 1}:
            is_directed = not words & NO_DIRECTION
            known[metric] = MetricInfo(
                info_of(metric).label, "lower" if is_directed else None, counted=False, is_spend=True
            )
            if words & MONEY and is_directed:
                roles.setdefault(COST, metric)
    return MetricGoals(known=known, clusters=clusters, roles=roles)
