"""What every report says about how far its judge can be trusted."""

from bench.analysis.summary.experiment import Summary
from bench.analysis.summary.judge import Proportion, RaterAgreement
from bench.stats.agreement import MIN_PAIRS, TRUSTED_KAPPA
from bench.text import count, listing

STRENGTHS = ((0.5, "strongly"), (0.3, "somewhat"), (0, "hardly"))  # of a correlation
ABOUT_TRUST = f"A judge is trusted once the whole 95% interval of Cohen's kappa lies above {TRUSTED_KAPPA}."


def rate(share: Proportion | None, *, exactly: bool = False) -> str:
    if share is None:
        return "–"
    return f"{round(100 * share.value, 2 if exactly else 0):g}% ({share.low:.0%} to {share.high:.0%})"


def coefficient(value: float | None) -> str:
    return "–" if value is None else f"{round(value, 2) or 0:.2f}".replace("-", "−")


def kappa(record: RaterAgreement) -> str:
    ends = f" ({coefficient(record.kappa_low)} to {coefficient(record.kappa_high)})"
    return "–" if record.kappa is None else coefficient(record.kappa) + ends


def trust(record: RaterAgreement) -> str:
    if record.verdict != "unsettled":
        return record.verdict
    if record.agreement.of < MIN_PAIRS:
        return f"unsettled: needs at least {count(MIN_PAIRS - record.agreement.of, 'more pair')}"
    if record.more_pairs is None:
        return "unsettled: " + ("every choice was the same" if record.kappa is None else "right on the bound")
    return f"unsettled: needs about {count(record.more_pairs, 'more pair')}"


def about_judge(summary: Summary) -> list[str]:
    judge = summary.judge
    if not judge:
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
    by_metric = judge.length_correlation
    if not by_metric:
        return [*sentences, "There is too little variation to tell whether its scores track length."]
    name = summary.primary if summary.primary in by_metric else max(by_metric, key=lambda name: abs(by_metric[name]))
    correlation = by_metric[name]
    size = abs(correlation)
    strength = next(word for least, word in STRENGTHS if size >= least)
    direction = "longer" if correlation > 0 else "shorter"
    favours = "" if strength == "hardly" else f", in favour of {direction} replies"
    which = "most on " if name != summary.primary and len(by_metric) > 1 else ""
    figure = f"{which}{summary.metrics[name].label}: correlation {coefficient(correlation)}"
    return [*sentences, f"Its scores {strength} track length{favours} ({figure})."]
