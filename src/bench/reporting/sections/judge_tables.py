"""The judge's tables as plain cells."""

from collections.abc import Iterator, Mapping, Sequence

from bench.analysis.scores.arrays import EVEN
from bench.analysis.summary.experiment import Summary
from bench.analysis.summary.judge import JudgeSummary, RaterAgreement
from bench.reporting.sections.figures import p_value
from bench.reporting.sections.judge_text import ABOUT_TRUST, coefficient, kappa, rate, trust
from bench.reporting.sections.tables import TableCells, TableSection, without_column
from bench.text import count, excerpt, listing, tagged

MAX_CRITERIA = 40
RULE_VERDICTS = {
    "works": "followed significantly more often with the rule",
    "backfires": "followed significantly less often with it",
    "ignored": "broken in most runs that had it",
    "followed anyway": "mostly followed without it too",
    "followed": "mostly followed, though the runs don't show that the rule is why",
    "unclear": "too few runs, mixed ones, or a split panel",
    "not exercised": "no prompt gave an occasion to break it",
}


def optional_sections(summary: Summary) -> Iterator[TableSection]:
    judge = summary.judge
    if not judge:
        return
    if judge.pairwise:
        caption = "Each pair is judged in both orders. A disagreement is a tie, and a tie counts as half a win."
        yield TableSection("pairs", f"Head to head with {summary.baseline}", _pairs(summary, judge), 2, caption)
    if judge.criteria:
        more = (
            f" These are the {MAX_CRITERIA} on which variants differ most."
            if len(judge.criteria) > MAX_CRITERIA
            else ""
        )
        yield TableSection(
            "criteria", "Criteria", _criteria(summary, judge), 1, f"The share of runs that met each.{more}"
        )
    if judge.rules:
        shown = [
            f"{name.capitalize()}: {RULE_VERDICTS[name]}." for name in dict.fromkeys(r[-1] for r in _rules(judge)[1:])
        ]
        caption = (
            "The share of runs that followed each rule where it applied, with its 95% interval. "
            f"{' '.join(shown)} These are exploratory, and a rule shares its credit with all that loads with it."
        )
        yield TableSection("rules", "Rule by rule", _rules(judge), 1, caption)
    if judge.calibration:
        labels = {name: metric.label for name, metric in summary.metrics.items()}
        yield TableSection(
            "calibration", "The judge against you", calibration(judge.calibration, labels), 2, ABOUT_TRUST
        )
    if judge.agreement:
        yield TableSection("agreement", "The judges against each other", _agreement(judge), 2, _about_panel(judge))


def _pairs(summary: Summary, judge: JudgeSummary) -> TableCells:
    found = {(comparison.variant, comparison.metric): comparison for comparison in summary.comparisons}
    rows = [["metric", "variant", "won / tied / lost", "win rate", "adj. p", "consistent across orders"]]
    for one in judge.pairwise:
        comparison = found[one.variant, one.metric]
        ends = (
            f" ({EVEN + comparison.ci_low:.0%} to {EVEN + comparison.ci_high:.0%})"
            if comparison.ci_low is not None and comparison.ci_high is not None
            else ""
        )
        tally = f"{one.wins:,} / {one.ties:,} / {one.losses:,}"
        win_rate = f"{comparison.variant_mean or 0:.0%}{ends}"
        label = summary.metrics[one.metric].label
        rows.append([label, one.variant, tally, win_rate, p_value(comparison.p_adjusted), rate(one.consistency)])
    return rows


def _criteria(summary: Summary, judge: JudgeSummary) -> TableCells:
    names = [variant.name for variant in summary.variants]
    ranked = sorted(judge.criteria, key=lambda one: min(one.passed.values()) - max(one.passed.values()))
    return [["criterion", *names]] + [
        [
            tagged(excerpt(one.text, 200), "critical", one.critical),
            *(f"{one.passed[name]:.0%}" if name in one.passed else "–" for name in names),
        ]
        for one in ranked[:MAX_CRITERIA]
    ]


def _rules(judge: JudgeSummary) -> TableCells:
    return [["rule", "with it", "without it", "adj. p", "verdict"]] + [
        [excerpt(one.text, 200), rate(one.with_rule), rate(one.without_rule), p_value(one.p_adjusted), one.verdict]
        for one in sorted(judge.rules, key=lambda one: list(RULE_VERDICTS).index(one.verdict))
    ]


def calibration(agreement_records: Sequence[RaterAgreement], labels: Mapping[str, str]) -> TableCells:
    header = ["judge", "on", "pairs", "agreement", "kappa", "consistent across orders", "verdict"]
    rows = [
        [
            record.between[0],
            labels.get(record.on, record.on),
            f"{record.agreement.of:,}",
            rate(record.agreement, exactly=True),
            kappa(record),
            rate(record.consistency, exactly=True),
            trust(record),
        ]
        for record in agreement_records
    ]
    has_orders = any(record.consistency for record in agreement_records)
    return [header, *rows] if has_orders else without_column([header, *rows], "consistent across orders")


def _agreement(judge: JudgeSummary) -> TableCells:
    return [["judges", "on", "runs", "same answer", "kappa", "rank correlation"]] + [
        [
            " and ".join(one.between),
            one.on.replace("_", " "),
            f"{one.agreement.of:,}",
            rate(one.agreement),
            kappa(one),
            coefficient(one.rank_correlation),
        ]
        for one in sorted(judge.agreement, key=lambda one: one.between)
    ]


def _about_panel(judge: JudgeSummary) -> str:
    caption = f"From their independent answers. The scores in this report are those of {judge.model}."
    panel = judge.panel
    if panel:
        caption += (
            f" Of {count(panel.rulings, 'question')}, {panel.debated:,} were debated and {panel.with_dissent:,} ended "
            f"with dissent. The mean confidence, the share of the judges that agreed, is {panel.confidence:.0%}."
        )
    return f"{caption} Spend: {listing((f'{name} {one.text}' for name, one in judge.spend.items()), 12, '; ')}."
