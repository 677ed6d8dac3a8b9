"""summary.md, for a pull request or a chat."""

import re
from collections.abc import Mapping

from bench.analysis.summary.experiment import Summary
from bench.reporting.sections import tables, verdicts
from bench.reporting.sections.optional import optional_sections
from bench.reporting.sections.terms import terms_in
from bench.text import count, tagged


def to_markdown(summary: Summary) -> str:
    answer = verdicts.answer(summary)
    blocks = opening(summary.name, summary.simulated, answer.warnings)
    blocks.append(text(" ".join(answer.tested)))
    blocks += [f"**{text(statement.claim)}** {text(' '.join(statement.details))}" for statement in answer.statements]
    blocks += [*map(text, answer.remarks), f"**Next:** {text(answer.next_step)}", text(" ".join(answer.about_judge))]
    if answer.further:
        blocks += [
            f"## {answer.further_title}",
            _bullets([f"{name}: {found}" for name, found in answer.further.items()]),
        ]
    if summary.notes:
        blocks += ["## Read with care", _bullets(summary.notes)]
    shown, folded = tables.split_metrics(summary)
    blocks += ["## Variants", table(tables.means(summary, shown)), explanations(tables.run_count_terms(summary))]
    if summary.setpoints:
        blocks.append(text(f"{verdicts.about_setpoints(summary.setpoints)} {summary.setpoints.note}"))
    comparisons = tables.comparisons(summary, shown)
    if len(comparisons) > 1:
        terms = terms_in([tables.comparisons(summary, shown + folded)])
        blocks += [f"## Against {text(summary.baseline)}", table(comparisons), explanations(terms)]
    if folded:
        blocks.append(f"<details><summary>{count(len(folded), 'metric')} with no clear difference</summary>")
        blocks += [table(tables.means(summary, folded)), table(tables.comparisons(summary, folded)), "</details>"]
    if tables.drifting_metrics(summary):
        blocks += ["## Drift over turns", table(tables.drift(summary)), text(verdicts.about_drift(summary))]
    for section in optional_sections(summary):
        blocks += [f"## {text(section.title)}", table(section.grid), text(section.caption)]
    left_out = [f"{variant.name}: {one}" for variant in summary.variants for one in variant.left_out]
    if left_out:
        blocks += ["## Left out", _bullets(left_out)]
    if summary.spend:
        blocks.append(text(f"{'Simulated spend' if summary.simulated else 'Spend'}: {summary.spend['total'].text}."))
    return "\n\n".join(filter(None, blocks)) + "\n"


def opening(name: str, simulated: bool, warnings: list[tuple[str, str]]) -> list[str]:
    title = tagged(text(name), "simulated", simulated)
    return [f"# {title}", *(f"> **{label}.** {text(why)}" for label, why in warnings)]


def text(words: str) -> str:
    return re.sub(r"([\\`*_\[\]<>|#&~$])", r"\\\1", " ".join(words.split()))


def explanations(terms: Mapping[str, str]) -> str:
    return "\n".join(f"- *{term}*: {meaning}" for term, meaning in terms.items())


def _bullets(items: list[str]) -> str:
    return "\n".join(f"- {text(item)}" for item in items)


def table(grid: tables.TableCells) -> str:
    header, *rows = [[text(cell) for cell in row] for row in grid]
    return "\n".join(f"| {' | '.join(row)} |" for row in (header, ["---"] * len(header), *rows))
