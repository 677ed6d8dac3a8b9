"""The answer in plain sentences, which every format shares: what was tested, what was found, and what to do next."""

from collections import defaultdict
from dataclasses import dataclass

from bench.analysis.scores.drift import MIN_SEQUENCES
from bench.analysis.summary.experiment import Comparison, Summary
from bench.experiment.metric_info import info_of
from bench.experiment.model import Setpoints
from bench.reporting.sections import figures, tables
from bench.reporting.sections.judge_text import about_judge
from bench.reporting.sections.next_step import next_step
from bench.stats.estimate import MIN_RUNS_ON_ONE_PROMPT
from bench.text import count, count_units, joined, listing, number

MAX_STATEMENTS = 4
MAX_DESCRIBED = 4  # variants


@dataclass(frozen=True)
class Statement:
    comparison: Comparison
    claim: str
    details: list[str]


@dataclass(frozen=True)
class Answer:
    warnings: list[tuple[str, str]]  # each a label and its explanation
    tested: list[str]
    statements: list[Statement]
    remarks: list[str]
    next_step: str
    further_title: str
    further: dict[str, str]  # by variant
    about_judge: list[str]


def warnings(simulated: bool, interim: str | None, exploratory: str | None = None) -> list[tuple[str, str]]:
    found = {
        "Simulated": simulated and "No model wrote or judged these replies. They prove the set-up, and nothing else.",
        "Interim": interim and f"{interim}. If you stop on what you see here, a false finding is more likely.",
        "Exploratory": exploratory and f"{exploratory}. Confirm any finding on a fresh batch (--new).",
    }
    return [(label, text[0].upper() + text[1:]) for label, text in found.items() if text]


def answer(summary: Summary) -> Answer:
    compared = {one.variant for one in summary.comparisons if one.prompts}
    headline = [one for one in summary.headline if one.variant in compared]
    stated = max(MAX_STATEMENTS, len(summary.leading))
    if len(headline) > stated:
        headline.sort(key=_importance)
    further: dict[str, list[str]] = defaultdict(list)
    for comparison in summary.comparisons:
        if comparison.significant and comparison.metric not in summary.leading:
            text = f"{summary.metrics[comparison.metric].label} {figures.change(comparison)}"
            marks = ", ".join(figures.qualifiers(comparison))
            further[comparison.variant].append(f"{text} ({marks})" if marks else text)
    is_exploratory = summary.chosen or summary.exploratory
    return Answer(
        warnings=warnings(summary.simulated, summary.interim, summary.exploratory),
        tested=_what_was_tested(summary),
        statements=[statement(comparison, summary) for comparison in headline[:stated]],
        remarks=[*_in_brief(headline[stated:], summary), *_pass_rates(summary), *_remarks(summary, compared)],
        next_step=next_step(summary),
        further_title="Other differences, to confirm on a fresh batch" if is_exploratory else "Other differences",
        further={variant: listing(found, limit=12, separator="; ") + "." for variant, found in further.items()},
        about_judge=about_judge(summary),
    )


def about_setpoints(setpoints: Setpoints) -> str:
    return f"A setpoint is a target, here from {setpoints.name}. The figures in brackets are distances from it."


def about_drift(summary: Summary) -> str:
    assert summary.drift
    sequences = count(summary.drift.sequences, "sequence")
    slope = "A slope is the change from one turn to the next."
    if summary.drift.descriptive:
        return f"{slope} A test needs {MIN_SEQUENCES} sequences, and this has {summary.drift.sequences}."
    return f"{slope} Slopes are paired by prompt, over {sequences}."


def _importance(comparison: Comparison) -> tuple[bool, ...]:
    return (
        comparison.outcome is None,
        not comparison.significant,
        not (comparison.verdict_without_missing or comparison.verdict_without_capped),
        not comparison.is_real,
        comparison.p_value is None,
    )


def _what_was_tested(summary: Summary) -> list[str]:
    others = tables.shown_variants(summary)[1:]
    subject = summary.baseline
    if others:
        subject = f"{joined([variant.name for variant in others])} against the baseline, {summary.baseline},"
    models = list(dict.fromkeys(model for variant in summary.variants for model in variant.models))
    with_models = f" with {joined(models)}" if models else ""
    widest = max((one for one in summary.comparisons if one.prompts), key=lambda one: one.prompts, default=summary)
    lines = [f"Tested {subject} on {count_units(widest.prompts, widest.units)}{with_models}."]
    if len(others) <= MAX_DESCRIBED:
        lines += [f"In {variant.name}: {listing(variant.changes, 3)}." for variant in others if variant.changes]
    return lines + summary.source_notes


def _in_brief(comparisons: list[Comparison], summary: Summary) -> list[str]:
    """Sum up the comparisons that get no statement of their own, in one line for each verdict."""
    groups: dict[tuple[str, str], list[str]] = defaultdict(list)
    for one in comparisons:
        verdict = figures.verdict(one) if one.is_tested else "not comparable"
        groups[verdict, one.metric].append(f"{one.variant} ({figures.change(one)})" if one.is_real else one.variant)
    return [
        f"On {summary.metrics[metric].label}, {verdict}: {listing(names, 12)}."
        for (verdict, metric), names in groups.items()
    ]


def _pass_rates(summary: Summary) -> list[str]:
    """Give each variant's own pass rate with its interval, which is wide for a few dozen tasks."""
    rates = {variant.name: variant.pass_rate for variant in summary.variants if variant.pass_rate}
    if not rates or len(rates) > MAX_DESCRIBED:
        return []
    shown = [f"{name} {rate.value:.0%} ({rate.low:.0%} to {rate.high:.0%})" for name, rate in rates.items()]
    return [f"Pass rate, with its 95% interval: {listing(shown)}."]


def _remarks(summary: Summary, compared: set[str]) -> list[str]:
    if len(summary.variants) < 2:
        return ["There is only one variant, so there is nothing to compare."]
    remarks = []
    apart = [one.name for one in summary.variants if one.name not in (summary.baseline, *compared)]
    if apart:
        remarks.append(f"Left out, with no prompt that {summary.baseline} also has a score for: {listing(apart)}.")
    identical_variants = [
        f"{one.name} is identical to {one.identical_to}" for one in summary.variants if one.identical_to
    ]
    if identical_variants:
        remarks.append(f"{listing(identical_variants)}: an A/A test, in which any difference is noise.")
    stopping = summary.stopping
    if stopping and stopping.runs_saved:
        saved = f"{stopping.runs_saved:,} of {count(stopping.fixed_runs, 'run')}"
        remarks.append(f"Stopping early saved {saved} ({stopping.runs_saved / stopping.fixed_runs:.0%}).")
    if stopping and stopping.runs_given_up:
        remarks.append(f"The looks went without {count(stopping.runs_given_up, 'run')} that kept failing.")
    for effect in summary.effects:
        if effect.is_real and len(effect.levels) == 2 and not effect.verdict_without_capped:
            levels = " and ".join(effect.variant.split(" × "))
            size = f"{figures.size(effect, abs(effect.difference or 0))} {effect.verdict}"
            label = summary.metrics[effect.metric].label
            remarks.append(f"{levels} interact: together, {label} is {size} than their separate effects add up to.")
    return remarks


def statement(comparison: Comparison, summary: Summary) -> Statement:
    if comparison.p_value is None:
        return _untested(comparison, summary)
    claim = _claim(comparison, summary)
    if comparison.test == "one prompt":
        claim = f"On this prompt only, {claim}"
    if comparison.verdict_without_capped:
        runs = "replies that blinding or a limit cut" if comparison.is_blanked else "capped and tool-denied runs"
        claim += f". But without the {runs}, it is {comparison.verdict_without_capped}"
    if comparison.is_aa:
        claim = f"A/A test: {claim}"
    details = [_means(comparison, summary), *_certainty(comparison), *_caveats(comparison, summary)]
    return Statement(comparison, f"{claim}.", details)


def _untested(comparison: Comparison, summary: Summary) -> Statement:
    label = summary.metrics[comparison.metric].label
    subject = f"{comparison.variant} against {summary.baseline}"
    if comparison.test == "descriptive":
        slopes = (
            f"{number(comparison.variant_mean, signed=True)} against {number(comparison.baseline_mean, signed=True)}"
        )
        sizes = f"A test needs {MIN_SEQUENCES} sequences, and this has {comparison.prompts}."
        return Statement(comparison, f"{subject} on {label} is descriptive only.", [f"{slopes} a turn.", sizes])
    if comparison.test == "undecided":
        waiting = "A verdict comes only at the next planned check of the results."
        return Statement(comparison, f"{subject} is undecided on {label}.", [_means(comparison, summary), waiting])
    why = f"One prompt needs at least {MIN_RUNS_ON_ONE_PROMPT} runs a side."
    if comparison.prompts != 1:
        why = "All its prompts are in one cluster." if comparison.prompts else "No prompt has a score on both sides."
    return Statement(comparison, f"{comparison.variant} can't be compared with {summary.baseline} on {label}.", [why])


def _claim(comparison: Comparison, summary: Summary) -> str:
    variant = comparison.variant
    baseline = summary.baseline
    label = summary.metrics[comparison.metric].label
    if comparison.verdict == "equivalent":
        margin = figures.size(comparison, comparison.margin)
        return f"{variant} is equivalent to {baseline} on {label}: any difference is under {margin}"
    if not comparison.is_real:
        return f"{variant} against {baseline} is inconclusive on {label}: the runs can't tell if there is a difference"
    difference = abs(comparison.difference or 0)
    size = figures.size(comparison, difference)
    has_share = comparison.shown_as == "number" and info_of(comparison.metric).source not in ("judge", "win", "drift")
    if has_share and comparison.baseline_mean and comparison.baseline_mean > 0:
        size += f" ({difference / comparison.baseline_mean:.0%})"
    relation = f"is {comparison.outcome} than" if comparison.outcome else "differs from"
    verb = "raises" if comparison.verdict == "higher" else "lowers"
    claim = f"{variant} {relation} {baseline}: it {verb} {label} by {size}"
    if comparison.significant:
        return claim
    if comparison.is_within_margin:
        return f"{claim}, which is too little to matter"
    return f"{claim}. The runs can't tell if that passes the margin of {figures.size(comparison, comparison.margin)}"


def _means(comparison: Comparison, summary: Summary) -> str:
    metric = summary.metrics[comparison.metric]
    means = f"{figures.mean(comparison.variant_mean, metric)} against {figures.mean(comparison.baseline_mean, metric)}"
    return f"The mean is {means}, over {count_units(comparison.prompts, comparison.units)}."


def _certainty(comparison: Comparison) -> list[str]:
    lines = []
    if comparison.ci_low is not None and not comparison.verdict_without_missing:
        lines.append(f"The true difference is probably {figures.interval(comparison)} (95% interval).")
    p = figures.p_value(comparison.p_adjusted)
    if comparison.is_real:
        lines.append(f"Chance alone would rarely give this (p {p if p.startswith('<') else f'= {p}'}).")
    elif comparison.verdict_without_missing:
        lines.append(f"The scored runs alone say “{comparison.verdict_without_missing}”.")
        lines.append("But some runs are missing, and they could overturn that.")
    elif comparison.verdict == "inconclusive":
        lines += _why_inconclusive(comparison)
    return lines


def _why_inconclusive(comparison: Comparison) -> list[str]:
    """Explain an interval that seems to contradict its verdict."""
    if comparison.ci_low is None or comparison.ci_high is None or comparison.bounds is None:
        return []
    if comparison.ci_low > 0 or comparison.ci_high < 0:
        return ["Among this many comparisons, chance alone could still give that."]
    most = max(map(abs, comparison.bounds))
    if max(-comparison.ci_low, comparison.ci_high) < (comparison.margin or 0) <= most:
        return [f"With so few prompts, a difference of {figures.size(comparison, most)} isn't ruled out."]
    return []


def _caveats(comparison: Comparison, summary: Summary) -> list[str]:
    lines = []
    stop = summary.stopping and summary.stopping.stops.get(comparison.variant)
    if summary.stopping and stop and stop.look < len(summary.stopping.looks):
        stopped = f"It stopped at look {stop.look} of {len(summary.stopping.looks)}"
        if stop.outcome == "real":
            lines.append(f"{stopped}. A winner that stops early tends to look larger than it is.")
        else:
            lines.append(f"{stopped}, since more runs were unlikely to show a difference.")
    if comparison.is_aa and comparison.is_real:
        lines.append("The two are identical, so this is a false alarm.")
    if comparison.is_rare:
        lines.append("It happened too rarely to compare.")
    return lines
