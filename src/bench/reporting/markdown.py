"""summary.md, for a pull request or a chat."""

import re

from bench.analysis.summary import Summary
from bench.reporting import grids, judge_grids, sentences


def to_markdown(summary: Summary) -> str:
    answer = sentences.answer(summary)
    blocks = [f"# {_text(summary.name)}{' (simulated)' if summary.simulated else ''}"]
    blocks += [f"> **{label}.** {_text(text)}" for label, text in answer.warnings]
    blocks += [f"**{_text(statement.claim)}** {_text(statement.detail)}" for statement in answer.statements]
    blocks += [_text(answer.closing), _text(" ".join(answer.about_judge))]
    if answer.further:
        blocks += [f"## {answer.further_title}", _bullets([f"{name}: {text}" for name, text in answer.further.items()])]
    if summary.notes:
        blocks += ["## Read with care", _bullets(summary.notes)]
    blocks += ["## Variants", _table(grids.means(summary))]
    if summary.setpoints:
        blocks.append(_text(f"In brackets: the distance from {summary.setpoints.name}. {summary.setpoints.note}"))
    if summary.comparisons:
        blocks += [
            f"## Against {_text(summary.baseline)}",
            _table(grids.comparisons(summary, grids.shown_metrics(summary))),
        ]
    if grids.drifting_metrics(summary):
        blocks += ["## Drift over turns", _table(grids.drift(summary)), _text(sentences.about_drift(summary))]
    for exhibit in judge_grids.exhibits(summary):
        blocks += [f"## {_text(exhibit.title)}", _table(exhibit.grid), _text(exhibit.caption)]
    if left_out := [f"{variant.name}: {one}" for variant in summary.variants for one in variant.left_out]:
        blocks += ["## Left out", _bullets(left_out)]
    if summary.spend:
        blocks.append(_text(f"{'Simulated spend' if summary.simulated else 'Spend'}: {summary.spend['total'].text}."))
    return "\n\n".join(filter(None, blocks)) + "\n"


def _text(text: str) -> str:
    return re.sub(r"([\\`*_\[\]<>|#&~$])", r"\\\1", " ".join(text.split()))


def _bullets(items: list[str]) -> str:
    return "\n".join(f"- {_text(item)}" for item in items)


def _table(grid: grids.Grid) -> str:
    header, *rows = [[_text(cell) for cell in row] for row in grid]
    return "\n".join(f"| {' | '.join(row)} |" for row in (header, ["---"] * len(header), *rows))
