"""What a table's metric means, going by its name and its values. In doubt, it gets no direction."""

import re
from collections.abc import Collection, Mapping

from bench.analysis.scores.goals import MetricGoals
from bench.experiment.metric_info import COST, PASSED, MetricInfo, info_of

MONEY = {"cost", "usd", "dollars", "spend", "price"}
TOKENS = {"token", "tokens"}
TIME = {"time", "seconds", "secs", "sec", "ms", "minutes", "duration", "latency", "elapsed", "runtime", "wall"}
CACHE = {"cache", "cached", "read", "write", "creation"}  # more of these may be better
# A name is one of spending only if all its other words are among these. `token_f1` and `tokens_per_second` aren't.
QUALIFIERS = {
    *("total", "mean", "avg", "num", "n", "count", "used", "usage", "estimated", "adjusted", "clock", "s"),
    *("input", "output", "in", "out", "prompt", "completion", "reasoning", "llm", "api", "agent", "run", "harness"),
}
PASS_NAME = re.compile(
    r"(is_|\w*tests?_|task_)?(pass|passed|pass_rate|pass(@|_at_)\d+|resolved|solved|success|correct|accuracy|ok)"
)


def is_recognised(metric: str) -> bool:
    return info_of(metric).source != "own" or bool(PASS_NAME.fullmatch(metric.lower())) or bool(_spend_words(metric))


def goals_for(
    values: Mapping[str, Collection[float]], graded: Collection[str], clusters: Mapping[str, str]
) -> MetricGoals:
    """Recognise pass rates and spending. The `graded` metrics were written as words such as PASS and FAIL."""
    infos = {metric: _describe(metric, own, is_graded=metric in graded) for metric, own in values.items()}
    known = {metric: info for metric, info in infos.items() if info != info_of(metric)}
    roles = {}
    rates = [metric for metric, info in infos.items() if info.scale == (0, 1)]
    if rates:  # a job's `status` may be "success" throughout
        main = min(rates, key=lambda name: (name != PASSED, len(values[name]) < 2, not PASS_NAME.fullmatch(name)))
        roles[PASSED] = main
        if main in known:
            known[main] = known[main]._replace(label="pass rate")
    costs = [metric for metric, info in infos.items() if info.is_spend and info.better and _spend_words(metric) & MONEY]
    if costs:
        roles[COST] = COST if COST in costs else costs[0]
    return MetricGoals(known=known, clusters=clusters, roles=roles)


def _describe(metric: str, values: Collection[float], *, is_graded: bool) -> MetricInfo:
    by_name = info_of(metric)
    is_rate = all(0 <= value <= 1 for value in values)
    label = metric.replace("_", " ")
    if by_name.scale and not is_rate:  # such as `passed` in percent, or as a number of tests
        return MetricInfo(label, "higher", counted=False, source="own")
    if by_name.source != "own":
        return by_name
    if is_rate and (is_graded or PASS_NAME.fullmatch(metric.lower())):
        return MetricInfo(f"pass rate of {label}", "higher", scale=(0, 1), source="own")
    if PASS_NAME.fullmatch(metric.lower()):
        return by_name._replace(better="higher")
    words = _spend_words(metric)
    if words and min(values) >= 0 and not set(values) <= {0, 1}:
        return by_name._replace(better=None if words & CACHE else "lower", is_spend=True)
    return by_name


def _spend_words(metric: str) -> set[str]:
    """Return the words of a name for cost, tokens or time, and none for any other name."""
    words = set(re.split(r"[_ .()$-]+", metric.lower())) - {""}
    kinds = [kind for kind in (MONEY, TOKENS, TIME) if words & kind]
    return words if len(kinds) == 1 and words <= kinds[0] | CACHE | QUALIFIERS else set()
