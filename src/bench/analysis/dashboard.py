"""Many batches at a glance, as data that is fit to publish. This is the dashboard's data.json."""

from collections.abc import Sequence
from typing import Any

from bench.analysis.summary.base import SummaryModel
from bench.analysis.summary.experiment import Comparison, Summary
from bench.store.records import FORMAT
from bench.text import count

MAX_TOP_VARIANTS = 10
# Names and numbers. A field that isn't listed stays private, and so does any that is added later.
PUBLIC: dict[str, Any] = {
    **dict.fromkeys(("name", "id", "simulated", "baseline", "primary", "interim", "exploratory", "prompts"), True),
    **dict.fromkeys(("metrics", "comparisons", "baseline_spread", "ranking", "groups", "effects", "stopping"), True),
    **dict.fromkeys(("units", "leading", "unscored", "pass_rates", "drift", "spend"), True),
    "variants": {
        "__all__": {"name", "group", "levels", "runs", "capped", "missing", "far_apart", "means", "identical_to"}
    },
    "judge": {"scored", "unusable", "unjudged", "calibration", "length_correlation", "pairwise"},
}


class BatchEntry(SummaryModel):
    """One batch."""

    id: str
    created: float
    runs: int
    usd: float
    report: str | None  # its page in the site
    summary: Summary | None  # None for an ablation, which is all configuration text

    @property
    def results(self) -> list[Comparison]:
        """List the comparisons on the first leading metric."""
        if self.summary is None:
            return []
        return self.summary.ranked or [
            comparison
            for comparison in self.summary.headline
            if comparison.metric == self.summary.leading[0] and comparison.prompts
        ]


class Series(SummaryModel):
    """One experiment's real batches, or its simulated ones; oldest first."""

    name: str
    simulated: bool
    batches: list[BatchEntry]

    @property
    def latest(self) -> Summary | None:
        """Find the latest batch whose verdicts are final, or if there is none, the latest with any."""
        summaries = [entry.summary for entry in reversed(self.batches) if entry.summary and entry.results]
        return min(summaries, key=lambda one: (bool(one.interim), bool(one.exploratory)), default=None)

    def trend(self) -> list[BatchEntry]:
        """List the finished batches that asked the same question as the latest."""

        def question(summary: Summary | None) -> object:
            return summary and (summary.leading[:1], summary.baseline, bool(summary.interim))

        latest = question(self.latest)
        return [entry for entry in self.batches if entry.results and question(entry.summary) == latest]


class Top(SummaryModel):
    experiment: str
    batch: str
    label: str
    simulated: bool
    comparison: Comparison


class Dashboard(SummaryModel):
    format: int = FORMAT
    has_text: bool
    batches: int
    simulated: bool  # if every batch is. Otherwise the next five count only real ones
    runs: int
    usd: float
    variants_tested: int
    variants_significant: int
    top_variants: list[Top]
    experiments: list[Series]

    @classmethod
    def of(cls, experiments: Sequence[Series], *, has_text: bool) -> "Dashboard":
        real = [series for series in experiments if not series.simulated] or experiments
        latest = [series.latest for series in real if series.latest]
        tops = [
            Top(
                experiment=summary.name,
                batch=summary.id,
                label=summary.metrics[comparison.metric].label,
                simulated=summary.simulated,
                comparison=comparison,
            )
            for summary in latest
            for comparison in _clear_effects(summary)
        ]
        order = {"better": 0, None: 1, "worse": 2}
        tops.sort(key=lambda top: (order[top.comparison.outcome], -abs(top.comparison.cohens_d or 0)))
        return cls(
            has_text=has_text,
            simulated=all(series.simulated for series in experiments),
            batches=sum(len(series.batches) for series in experiments),
            runs=sum(entry.runs for series in real for entry in series.batches),
            usd=sum(entry.usd for series in real for entry in series.batches),
            variants_tested=sum(len({one.variant for one in summary.headline if one.prompts}) for summary in latest),
            variants_significant=len(tops),
            top_variants=tops[:MAX_TOP_VARIANTS],
            experiments=list(experiments),
        )


def _clear_effects(summary: Summary) -> list[Comparison]:
    """Pick one significant effect for each variant that has any, on a leading metric if it can."""
    if summary.interim or summary.exploratory:
        return []
    by_variant: dict[str, Comparison] = {}
    for comparison in (*summary.headline, *summary.comparisons):
        if comparison.significant and not (
            comparison.exploratory or comparison.is_aa or comparison.verdict_without_capped
        ):
            by_variant.setdefault(comparison.variant, comparison)
    return list(by_variant.values())


def without_text(summary: Summary) -> Summary:
    """Keep only the names and numbers that are fit to publish."""
    data = summary.model_dump(include=PUBLIC)
    judge = data["judge"]
    if judge:  # its name may hold the address of a private endpoint
        judge |= {"model": "The judge", "axes": {}}
        judge["calibration"] = [one | {"between": ("a person", "the judge")} for one in judge["calibration"]]
    facts = {"were capped": "capped", "are missing": "missing", "ran far apart from the baseline's": "far_apart"}
    notes = [
        f"{variant.name}: {getattr(variant, field):,} of its runs {what}."
        for variant in summary.variants
        for what, field in facts.items()
        if getattr(variant, field)
    ]
    if summary.notes:
        notes.append(f"The private report has {count(len(summary.notes), 'caution')} in all.")
    return Summary(**data, notes=notes)
