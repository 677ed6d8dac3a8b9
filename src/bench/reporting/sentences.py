"""The answer in plain sentences, which every format shares."""

from dataclasses import dataclass

from bench.analysis.drift import FEWEST_SEQUENCES
from bench.analysis.summary import Comparison, Summary
from bench.experiment.catalogue import DRIFT
from bench.reporting.judge_sentences import about_judge
from bench.stats.comparison import FEWEST_RUNS_ON_ONE_PROMPT
from bench.words import count, listing, number


@dataclass(frozen=True)
class Statement:
    comparison: Comparison
    claim: str
    detail: str


@dataclass(frozen=True)
class Answer:
    warnings: list[tuple[str, str]]  # each a label and its explanation
    statements: list[Statement]
    further_title: str
    further: dict[str, str]  # by variant
    closing: str
    about_judge: list[str]


def p_value(p: float | None) -> str:
    return "–" if p is None else "< 0.0001" if p < 0.0001 else f"{p:.2g}" if p < 0.04 or p > 0.06 else f"{p:.4f}"


def effect_size(d: float | None) -> str:
    return "–" if d is None else f"{d:+.2f}".replace("-", "−") if round(d, 2) else "0.00"


def interval(comparison: Comparison) -> str:
    if comparison.ci_low is None or comparison.ci_high is None:
        return "–"
    ends = (comparison.ci_low, comparison.ci_high)
    return " to ".join(number(end, signed=True, beside=max(map(abs, ends))) for end in ends)


def verdict(comparison: Comparison) -> str:
    if comparison.test in ("descriptive", "undecided"):
        return comparison.test
    marks = [
        comparison.outcome,
        "but small" if comparison.is_real and not comparison.significant else None,
        "A/A" if comparison.is_aa else None,
        "too rare" if comparison.is_rare else None,
        "on this prompt only" if comparison.test == "one prompt" else None,
        f"depends on {'blinded' if comparison.is_blanked else 'capped'} runs"
        if comparison.verdict_without_capped
        else None,
    ]
    return ", ".join([comparison.verdict, *filter(None, marks)])


def warnings(simulated: bool, interim: str | None, exploratory: str | None = None) -> list[tuple[str, str]]:
    found = {
        "Simulated": simulated and "No model wrote or judged these replies. They prove the set-up, and nothing else.",
        "Interim": interim and f"{interim}. Stopping on what you see here inflates false findings.",
        "Exploratory": exploratory and f"{exploratory}. Confirm any finding on a fresh batch (--new).",
    }
    return [(label, text[0].upper() + text[1:]) for label, text in found.items() if text]


def answer(summary: Summary) -> Answer:
    if summary.primary:
        leading = [c for c in summary.comparisons if c.metric == summary.primary]
    else:  # each variant's clearest result
        by_variant = ([c for c in summary.comparisons if c.variant == v.name] for v in summary.variants)
        leading = [min(some, key=lambda c: (not c.significant, c.p_value or 2)) for some in by_variant if some]
    shown = {(c.variant, c.metric) for c in leading}
    further: dict[str, list[str]] = {}
    for c in (c for c in summary.comparisons if c.significant and (c.variant, c.metric) not in shown):
        marks = verdict(c).split(", ")[1:]
        text = f"{summary.metrics[c.metric].label} {number(c.difference, signed=True)}"
        further.setdefault(c.variant, []).append(text + (f" ({', '.join(marks)})" if marks else ""))
    return Answer(
        warnings=warnings(summary.simulated, summary.interim, summary.exploratory),
        statements=[_statement(comparison, summary) for comparison in leading],
        further_title="Other differences" + (" (exploratory)" if summary.primary or summary.exploratory else ""),
        further={variant: listing(found, most=12, separator="; ") + "." for variant, found in further.items()},
        closing=_closing(summary),
        about_judge=about_judge(summary),
    )


def about_drift(summary: Summary) -> str:
    assert summary.drift
    sequences = count(summary.drift.sequences, "sequence")
    if summary.drift.descriptive:
        return (
            f"A slope is the change from one turn to the next. With {sequences}, fewer than eight, it is descriptive."
        )
    return f"A slope is the change from one turn to the next. Slopes are paired by prompt, over {sequences}."


def _closing(summary: Summary) -> str:
    if len(summary.variants) < 2:
        return "There is only one variant, so there is nothing to compare."
    if not summary.comparisons:
        return "No run has finished, so there is nothing to compare."
    twins = [f"{v.name} is identical to {v.identical_to}" for v in summary.variants if v.identical_to]
    closing = [f"{listing(twins)}: an A/A test, in which any difference is noise."] if twins else []
    if (stopping := summary.stopping) and stopping.runs_saved:
        saved, planned = stopping.runs_saved, stopping.fixed_runs
        closing.append(f"Stopping early saved {saved:,} of {count(planned, 'run')} ({saved / planned:.0%}).")
    if stopping and stopping.runs_given_up:
        closing.append(f"The looks went without {count(stopping.runs_given_up, 'run')} that kept failing.")
    for one in (
        one for one in summary.effects if one.is_real and len(one.levels) == 2 and not one.verdict_without_capped
    ):
        together = f"{number(abs(one.difference or 0))} {one.verdict} than the sum of their effects would make it"
        pair = " and ".join(one.variant.split(" × "))
        closing.append(f"{pair} interact: together, {summary.metrics[one.metric].label} is {together}.")
    if not summary.primary:
        closing.append("No primary metric was named, so all comparisons share one correction, which costs power.")
    return " ".join(closing)


def _statement(c: Comparison, summary: Summary) -> Statement:
    label, baseline = summary.metrics[c.metric].label, summary.baseline
    if c.test == "descriptive":
        slopes = f"{number(c.variant_mean, signed=True)} against {number(c.baseline_mean, signed=True)} a turn"
        claim = f"{c.variant} against {baseline} on {label} is descriptive only."
        return Statement(c, claim, f"{slopes} over {count(c.prompts, 'sequence')}; a test needs {FEWEST_SEQUENCES}.")
    if c.test == "undecided":
        so_far = f"So far {number(c.variant_mean)} against {number(c.baseline_mean)} over {count(c.prompts, 'prompt')}."
        return Statement(
            c, f"{c.variant} against {baseline} is undecided on {label}.", f"{so_far} Only a look decides."
        )
    if c.p_value is None:
        need = (
            f"One prompt needs at least {FEWEST_RUNS_ON_ONE_PROMPT} runs a side."
            if c.prompts
            else "No prompt has a score on both sides."
        )
        return Statement(c, f"{c.variant} can't be compared with {baseline} on {label}.", need)

    p = p_value(c.p_adjusted)
    figures = [f"95% interval {interval(c)}"] if c.ci_low is not None else []
    figures.append(f"adjusted p {p}" if p.startswith("<") else f"adjusted p = {p}")
    figures += [f"d = {effect_size(c.cohens_d)}, {c.effect}"] if c.effect else []
    means = f"{number(c.variant_mean)} against {number(c.baseline_mean)}"
    detail = [f"{means} over {count(c.prompts, 'prompt')} ({'; '.join(figures)})."]
    if c.is_real:
        change = abs(c.difference or 0)
        share = (
            f" ({change / c.baseline_mean:.0%})"
            if c.baseline_mean and c.baseline_mean > 0 and not c.metric.startswith(("judge.", DRIFT))
            else ""
        )
        verb = "raises" if c.verdict == "higher" else "lowers"
        claim = f"{c.variant} {verb} {label} by {number(change)}{share} against {baseline}"
        claim += f", which is {c.outcome}" if c.outcome else "" if c.significant else ", too little to matter"
    elif c.verdict == "equivalent":
        claim = f"{c.variant} is equivalent to {baseline} on {label}, to within {number(c.margin)}"
    else:
        claim = f"{c.variant} against {baseline} is inconclusive on {label}"
        if c.ci_low is not None and c.ci_high is not None:
            most = max(-c.ci_low, c.ci_high)
            is_bounded = not (scale := summary.metrics[c.metric].scale) or most < scale[1] - scale[0]
            detail.append(
                f"The difference is at most {number(most)} either way." if is_bounded else "Nothing is ruled out."
            )
        if c.prompts_needed:
            detail.append(f"A fresh batch of about {count(c.prompts_needed, 'prompt')} should settle it.")
    if summary.stopping and (stop := summary.stopping.stops.get(c.variant)) and stop.look < len(summary.stopping.looks):
        why = (
            "; a winner that stops early tends to look larger than it is" if stop.outcome == "real" else " for futility"
        )
        detail.append(f"It stopped at look {stop.look} of {len(summary.stopping.looks)}{why}.")
    if c.test == "one prompt":
        claim += ", on this prompt only"
    if c.verdict_without_capped:
        pairs = "pairs that blinding or a cap cut" if c.is_blanked else "capped and tool-denied pairs"
        claim += f"; but without the {pairs} it is {c.verdict_without_capped}"
    if c.is_aa:
        claim = f"A/A test: {claim}"
        detail.append("The two are identical, so this is a false alarm." if c.is_real else "")
    if c.is_rare:
        detail.append("It happened too rarely to compare.")
    return Statement(c, claim + ".", " ".join(filter(None, detail)))
