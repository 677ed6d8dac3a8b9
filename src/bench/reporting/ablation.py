"""An ablation's report: the user's file, with each rule's effect beside it."""

import difflib
import re
from collections.abc import Iterator
from dataclasses import dataclass
from itertools import groupby
from operator import itemgetter
from pathlib import PurePath

from rich.console import Console

from bench.analysis.summary.ablation import AblationSummary, RuleEffect
from bench.experiment.model import Experiment
from bench.instructions.rules import LINE
from bench.reporting import markdown
from bench.reporting.html import templates
from bench.reporting.sections import figures, tables, verdicts
from bench.reporting.sections.ablation_text import findings, next_step, what_was_tested
from bench.reporting.sections.terms import terms_in
from bench.reporting.terminal import explain, line, table
from bench.text import excerpt, listing, number, short_path


@dataclass(frozen=True)
class Proposal:
    replaces: str
    name: str  # not CLAUDE.md, which an agent that looks into the report's folder would load
    before: str
    after: str

    @property
    def diff(self) -> str:
        before, after = (re.findall(r".*\n|.+", text) for text in (self.before, self.after))
        lines = difflib.unified_diff(before, after, self.replaces, self.replaces)
        return "".join(one if one.endswith("\n") else f"{one}\n\\ No newline at end of file\n" for one in lines)


def proposals(experiment: Experiment) -> list[Proposal]:
    assert experiment.ablation
    assert experiment.ablation.confirmation
    found: dict[str, Proposal] = {}
    for path, file in experiment.ablation.confirmation.files.items():
        document = experiment.ablation.documents[path]
        name = f"{PurePath(document.origin or path).stem}.pruned.md"
        name = f"{len(found) + 1}-{name}" if name in found else name
        texts = map(experiment.contents.exact, (document.original, file))
        found[name] = Proposal(_patchable(document.origin) if document.origin else path, name, *texts)
    return list(found.values())


def _patchable(path: str) -> str:
    """Shorten a path, but not to one with ~, which `patch` wouldn't expand."""
    short = short_path(path)
    return path if short.startswith("~") else short


def show_ablation(summary: AblationSummary, console: Console) -> None:
    for label, text in verdicts.warnings(summary.simulated, summary.interim):
        line(console, f"{label}.", text, "bold yellow")
    line(console, "", what_was_tested(summary))
    console.print()
    for claim, details in findings(summary):
        line(console, claim)
        for detail in details:
            line(console, "", f"  {detail}")
    console.print()
    line(console, "Next:", next_step(summary))
    console.print(table(grid(summary), labels=1))
    line(console, "", method(summary))
    explain(console, terms_in([grid(summary)]))
    for note in summary.notes:
        line(console, "Note:", note, "yellow")


def to_markdown(summary: AblationSummary) -> str:
    text = markdown.text
    blocks = markdown.opening(summary.name, summary.simulated, verdicts.warnings(summary.simulated, summary.interim))
    blocks.append(text(what_was_tested(summary)))
    blocks += [f"**{text(claim)}** {text(' '.join(details))}" for claim, details in findings(summary)]
    blocks += [f"**Next:** {text(next_step(summary))}", markdown.table(grid(summary)), text(method(summary))]
    blocks += [markdown.explanations(terms_in([grid(summary)])), *map(text, summary.notes)]
    return "\n\n".join(blocks) + "\n"


def method(summary: AblationSummary) -> str:
    margins = listing(f"{number(summary.margins[name])} in {metric.label}" for name, metric in summary.metrics.items())
    return (
        f"Each effect is the mean with the {summary.by} minus the mean without it. The margin is {margins}. "
        "Token counts are estimates."
    )


def grid(summary: AblationSummary) -> tables.TableCells:
    label = next(iter(summary.metrics.values())).label
    return [[summary.by, "tokens", label, "95% interval", "adj. p", "verdict", "advice"]] + [
        [
            excerpt(rule.title, 60),
            f"{rule.tokens:,}",
            figures.change(rule.comparisons[0]) if rule.comparisons else "–",
            figures.interval(rule.comparisons[0]) if rule.comparisons else "–",
            figures.p_value(rule.p_adjusted),
            rule.verdict,
            "drop" if rule.drop else f"{rule.advice}: {rule.why}",
        ]
        for rule in summary.rules
    ]


def _stretches(
    summary: AblationSummary, experiment: Experiment
) -> Iterator[tuple[str, list[tuple[str, RuleEffect | None, bool]]]]:
    """Cut each file into pieces: the text, the rule that it belongs to, and whether it is that rule's first piece."""
    assert experiment.ablation
    for path, document in experiment.ablation.documents.items():
        own = [rule for rule, unit in zip(summary.rules, experiment.ablation.units, strict=True) if unit.path == path]
        owners = {place: index for index, rule in enumerate(own) for place in rule.lines}
        lines = []
        owner = -1
        for place, text in enumerate(LINE.findall(experiment.contents.text(document.original)), 1):
            owner = owners.get(place, -1 if text.strip() else owner)  # a blank line doesn't break a section
            lines.append((owner, text))
        pieces = []
        seen = set()
        for owner, some in groupby(lines, itemgetter(0)):
            text = "".join(text for _, text in some).strip("\r\n")
            pieces.append((text, own[owner] if owner >= 0 else None, owner not in seen))
            seen.add(owner)
        if own:
            yield own[0].file, pieces


def to_html(summary: AblationSummary, experiment: Experiment) -> str:
    return (
        templates()
        .get_template("ablation.html")
        .render(
            summary=summary,
            warnings=verdicts.warnings(summary.simulated, summary.interim),
            tested=what_was_tested(summary),
            findings=findings(summary),
            next_step=next_step(summary),
            meanings=terms_in([grid(summary)]),
            method=method(summary),
            documents=list(_stretches(summary, experiment)),
            proposals=proposals(experiment) if summary.pruned_file else [],
        )
    )
