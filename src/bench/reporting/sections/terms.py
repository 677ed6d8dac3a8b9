"""One line for each term that a table uses."""

from collections.abc import Iterable

from bench.reporting.sections.tables import TableCells

HEADINGS = {
    "95% interval": "the range in which the true difference probably lies.",
    "adj. p": "how often chance alone would give such a difference, adjusted for the number of comparisons.",
    "d": "the difference in standard deviations of runs (Cohen's d): 0.2 is small, and 0.8 is large.",
    "kappa": "agreement beyond chance, from 0 for none to 1 for complete.",
}
VERDICTS = {
    "equivalent": "any difference is within the margin, which is the size that doesn't matter.",
    "inconclusive": "the runs can't tell. It doesn't mean that there is no difference.",
    "but small": "real, but estimated to be within the margin. Its interval may still pass that.",
    "exploratory": "not the question that was set beforehand. Confirm it on a fresh batch.",
    "descriptive": "shown, but not tested.",
    "undecided": "the batch may stop early, and hasn't reached its next check.",
    "A/A": "both sides are configured alike, so any difference is chance.",
    "too rare": "it happened in fewer than five runs.",
    "depends on missing runs": "the runs that are missing could overturn what the others show.",
    "depends on capped runs": "the verdict changes without the runs that were cut short or denied a tool.",
    "depends on blinded runs": "the verdict changes without the replies that the judge didn't see whole.",
}


def terms_in(grids: Iterable[TableCells]) -> dict[str, str]:
    used: set[str] = set()
    for header, *rows in grids:
        used.update(header)
        if "verdict" in header:
            used.update(mark for row in rows for mark in row[header.index("verdict")].split(", "))
    return {term: meaning for term, meaning in (HEADINGS | VERDICTS).items() if term in used}
