"""What every report says about how far its judge can be trusted."""

from bench.analysis.summary.experiment import Summary
from bench.analysis.summary.judge import Proportion, RaterAgreement
from bench.stats.agreement import MIN_PAIRS, TRUSTED_KAPPA
from bench.text import count, listing

STRONG = 0.5
ABOUT_TRUST = f"A judge is trusted once the whole 95% interval of Cohen's kappa lies above {TRUSTED_KAPPA}."


def rate(share: Proportion | None, *, exactly: bool = False) -> str:
    if share is None:
        return "–"
    return f"{round(100 * share.value, 2 * exactly):g}% ({share.low:.0%} to {share.high:.0%})"


def coefficient(value: float | None) -> str:
    return "–" if value is None else f"{round(value, 2) or 0:.2f}".replace("-", "−")


def kappa(agreement_record: RaterAgreement) -> str:
    ends = f" ({coefficient(agreement_record.kappa_low)} to {coefficient(agreement_record.kappa_high)})"
    return coefficient(agreement_record.kappa) + ends * (agreement_record.kappa is not None)


def trust(agreement_record: RaterAgreement) -> str:
    if agreement_record.verdict != "unsettled":
        return agreement_record.verdict
    if agreement_record.agreement.of < MIN_PAIRS:
        return f"unsettled: needs at least {count(MIN_PAIRS - agreement_record.agreement.of, 'more pair')}"
    if agreement_record.more_pairs is None:
        return "unsettled: " + ("every choice was the same" if agreement_record.kappa is None else "right on the bound")
    return f"unsettled: needs about {count(agreement_record.more_pairs, 'more pair')}"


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
