"""summary.md, for a pull request or a chat."""

import re
from collections.abc import Mapping

from bench.analysis.summary import Summary
from bench.reporting import grids, sentences
from bench.reporting.exhibits import exhibits
from bench.reporting.terms import terms_in
from bench.words import count


def to_markdown(summary: Summary) -> str:
    answer = sentences.answer(summary)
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
    shown, folded = grids.split_metrics(summary)
    blocks += ["## Variants", table(grids.means(summary, shown)), explanations(grids.run_count_terms(summary))]
    if summary.setpoints:
        blocks.append(text(f"{sentences.about_setpoints(summary.setpoints)} {summary.setpoints.note}"))
    comparisons = grids.comparisons(summary, shown)
    if len(comparisons) > 1:
        terms = terms_in([grids.comparisons(summary, shown + folded)])
        blocks += [f"## Against {text(summary.baseline)}", table(comparisons), explanations(terms)]
    if folded:
        blocks.append(f"<details><summary>{count(len(folded), 'metric')} with no clear difference</summary>")
        blocks += [table(grids.means(summary, folded)), table(grids.comparisons(summary, folded)), "</details>"]
    if grids.drifting_metrics(summary):
        blocks += ["## Drift over turns", table(grids.drift(summary)), text(sentences.about_drift(summary))]
    for exhibit in exhibits(summary):
        blocks += [f"## {text(exhibit.title)}", table(exhibit.grid), text(exhibit.caption)]
    if left_out := [f"{variant.name}: {one}" for variant in summary.variants for one in variant.left_out]:
        blocks += ["## Left out", _bullets(left_out)]
    if summary.spend:
        blocks.append(text(f"{'Simulated spend' if summary.simulated else 'Spend'}: {summary.spend['total'].text}."))
    return "\n\n".join(filter(None, blocks)) + "\n"


def opening(name: str, simulated: bool, warnings: list[tuple[str, str]]) -> list[str]:
    return [f"# {text(name)}{' (simulated)' * simulated}", *(f"> **{label}.** {text(why)}" for label, why in warnings)]


def text(words: str) -> str:
    return re.sub(r"([\\`*_\[\]<>|#&~$])", r"\\\1", " ".join(words.split()))


def explanations(terms: Mapping[str, str]) -> str:
    return "\n".join(f"- *{term}*: {meaning}" for term, meaning in terms.items())


def _bullets(items: list[str]) -> str:
    return "\n".join(f"- {text(item)}" for item in items)


def table(grid: grids.Grid) -> str:
    header, *rows = [[text(cell) for cell in row] for row in grid]
    return "\n".join(f"| {' | '.join(row)} |" for row in (header, ["---"] * len(header), *rows))
