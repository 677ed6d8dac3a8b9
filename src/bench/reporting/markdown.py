"""summary.md, for a pull request or a chat."""

import re

from bench.analysis.summary import Summary
from bench.reporting import grids, sentences
from bench.reporting.exhibits import exhibits


def to_markdown(summary: Summary) -> str:
    answer = sentences.answer(summary)
    blocks = opening(summary.name, summary.simulated, answer.warnings)
    blocks += [f"**{text(statement.claim)}** {text(statement.detail)}" for statement in answer.statements]
    blocks += [text(answer.closing), text(" ".join(answer.about_judge))]
    if answer.further:
        blocks += [
            f"## {answer.further_title}",
            _bullets([f"{name}: {found}" for name, found in answer.further.items()]),
        ]
    if summary.notes:
        blocks += ["## Read with care", _bullets(summary.notes)]
    blocks += ["## Variants", table(grids.means(summary))]
    if summary.setpoints:
        blocks.append(text(f"In brackets: the distance from {summary.setpoints.name}. {summary.setpoints.note}"))
    if summary.comparisons:
        blocks += [
            f"## Against {text(summary.baseline)}",
            table(grids.comparisons(summary, grids.shown_metrics(summary))),
        ]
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


def _bullets(items: list[str]) -> str:
    return "\n".join(f"- {text(item)}" for item in items)


def table(grid: grids.Grid) -> str:
    header, *rows = [[text(cell) for cell in row] for row in grid]
    return "\n".join(f"| {' | '.join(row)} |" for row in (header, ["---"] * len(header), *rows))
