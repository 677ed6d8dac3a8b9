"""What every report says about how far its judge can be trusted."""

from bench.analysis.judge_summary import Concord, Share
from bench.analysis.summary import Summary
from bench.stats.agreement import FEWEST_PAIRS, TRUSTED_KAPPA
from bench.words import count, listing

STRONG = 0.5
ABOUT_TRUST = f"A judge is trusted once the whole 95% interval of Cohen's kappa lies above {TRUSTED_KAPPA}."


def rate(share: Share | None, *, exactly: bool = False) -> str:
    if share is None:
        return "–"
    return f"{round(100 * share.value, 2 * exactly):g}% ({share.low:.0%} to {share.high:.0%})"


def coefficient(value: float | None) -> str:
    return "–" if value is None else f"{round(value, 2) or 0:.2f}".replace("-", "−")


def kappa(concord: Concord) -> str:
    ends = f" ({coefficient(concord.kappa_low)} to {coefficient(concord.kappa_high)})"
    return coefficient(concord.kappa) + ends * (concord.kappa is not None)


def trust(concord: Concord) -> str:
    if concord.verdict != "unsettled":
        return concord.verdict
    if concord.agreement.of < FEWEST_PAIRS:
        return f"unsettled: needs at least {count(FEWEST_PAIRS - concord.agreement.of, 'more pair')}"
    if concord.more_pairs is None:
        return "unsettled: " + ("every choice was the same" if concord.kappa is None else "right on the bound")
    return f"unsettled: needs about {count(concord.more_pairs, 'more pair')}"


def about_judge(summary: Summary) -> list[str]:
    if not (judge := summary.judge):
        return []
    judged = [name for name, metric in summary.metrics.items() if metric.judged]
    verdicts = {one.on: one.verdict for one in judge.calibration}

    def labels(verdict: str | None) -> list[str]:
        return [summary.metrics[name].label for name in judged if verdicts.get(name) == verdict]

    phrases = {
        "not trusted": "it disagrees with you too often to be trusted on {}",
        "trusted": "it agrees with you on {}",
        "unsettled": "it takes more pairs to tell on {}",
        None: "it is not calibrated on {}",
    }
    found = [phrase.format(listing(labels(verdict), 4)) for verdict, phrase in phrases.items() if labels(verdict)]
    sentences = [
        f"The judge was checked against your choices: {'; '.join(found)}."
        if verdicts
        else "The judge is not calibrated: its scores are a model's opinion. `bench calibrate` checks it against yours."
    ]
    if not (by_metric := judge.length_correlation):
        return [*sentences, "There is too little variation to tell whether its scores track length."]
    name = summary.primary if summary.primary in by_metric else max(by_metric, key=lambda name: abs(by_metric[name]))
    size = abs(correlation := by_metric[name])
    strength = "strongly" if size >= STRONG else "somewhat" if size >= 0.3 else "hardly"
    favours = f", in favour of {'longer' if correlation > 0 else 'shorter'} replies" * (size >= 0.3)
    which = "most on " if name != summary.primary and len(by_metric) > 1 else ""
    figure = f"{which}{summary.metrics[name].label}: correlation {coefficient(correlation)}"
    return [*sentences, f"Its scores {strength} track length{favours} ({figure})."]
