"""An ablation's report: the user's file, with each rule's effect beside it."""

import difflib
import re
from collections.abc import Iterator
from dataclasses import dataclass
from itertools import groupby
from operator import itemgetter
from pathlib import PurePath

from rich.console import Console

from bench.analysis.ablation_summary import AblationSummary, RuleEffect
from bench.experiment.model import Experiment
from bench.experiment.rules import LINE
from bench.reporting import grids, markdown, sentences
from bench.reporting.html import templates
from bench.reporting.terminal import line, table
from bench.words import count, excerpt, listing, number, short_path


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
    found: dict[str, Proposal] = {}
    for path, file in experiment.ablation.confirmation.files.items() if experiment.ablation.confirmation else ():
        document = experiment.ablation.documents[path]
        name = f"{PurePath(document.origin or path).stem}.pruned.md"
        name = f"{len(found) + 1}-{name}" if name in found else name
        texts = map(experiment.contents.exact, (document.original, file))
        found[name] = Proposal(_patchable(document.origin) if document.origin else path, name, *texts)
    return list(found.values())


def _patchable(path: str) -> str:
    return path if (short := short_path(path)).startswith("~") else short


def answer(summary: AblationSummary) -> Iterator[tuple[str, str]]:
    """Each a claim and its detail."""
    screened = [rule for rule in summary.rules if rule.comparisons]
    matter = [rule for rule in screened if any(c.is_real for c in rule.comparisons)]
    effects = [
        f"“{excerpt(rule.title, 50)}” "
        + listing(
            f"{number(c.difference, signed=True)} {summary.metrics[c.metric].label}"
            for c in rule.comparisons
            if c.is_real
        )
        for rule in matter
    ]
    have = "has" if len(matter) == 1 else "have"
    claim = f"{len(matter):,} of {count(len(screened), summary.by)} {have} a measured effect."
    yield claim, f"{listing(effects, 8, '; ')}." if matter else "That isn't to say that none has one."
    dropped = [rule for rule in summary.rules if rule.drop]
    if not (confirmation := summary.confirmation):
        no_judge = "Without a judge, bench can't tell a needless rule from one that no prompt tested. Add --judge."
        no_rule = f"No {summary.by} was shown to be both equivalent and kept to without it."
        yield (
            "Nothing is proposed for dropping.",
            no_judge if not summary.is_judged else "" if summary.interim else no_rule,
        )
        return
    saving = f"{count(len(dropped), summary.by)} and about {count(sum(rule.tokens for rule in dropped), 'token')}"
    figures = "; ".join(
        f"{summary.metrics[c.metric].label} {number(c.difference, signed=True)} "
        f"({sentences.interval(c)}, margin {number(c.margin)})"
        for c in confirmation.comparisons
    )
    lapses = {"The agent kept less often to": confirmation.broken_rules, "Not checked": confirmation.unchecked_rules}
    broken = "".join(
        f" {what}: {listing(f'“{excerpt(one, 50)}”' for one in some)}." for what, some in lapses.items() if some
    )
    claims = {
        "equivalent": f"The pruned file is recommended: without {saving}, it is equivalent to the whole.",
        "different": f"The pruned file is not recommended: without {saving} together, the agent behaves differently.",
        "inconclusive": f"The pruned file is not recommended: dropping {saving} wasn't shown to be harmless.",
        "unfinished": f"The pruned file, less {saving}, isn't confirmed yet.",
    }
    sized = f"{count(confirmation.runs, 'fresh run')}, sized for {confirmation.power:.0%} power"
    yield claims[confirmation.verdict], f"On {sized}: {figures}.{broken}" if confirmation.runs else ""


def method(summary: AblationSummary) -> str:
    margins = listing(f"{number(summary.margins[name])} in {metric.label}" for name, metric in summary.metrics.items())
    return (
        f"Each effect is with the {summary.by} on, less with it off, over {count(summary.screening_runs, 'run')} on "
        f"{count(summary.prompts, 'prompt')}. Equivalent means within {margins}. Token counts are estimates."
    )


def grid(summary: AblationSummary) -> grids.Grid:
    label = next(iter(summary.metrics.values())).label
    return [[summary.by, "tokens", label, "95% interval", "adj. p", "verdict", "proposal"]] + [
        [
            excerpt(rule.title, 60),
            f"{rule.tokens:,}",
            number(rule.difference, signed=True),
            sentences.interval(rule.comparisons[0]) if rule.comparisons else "–",
            sentences.p_value(rule.p_adjusted),
            rule.verdict,
            "drop" if rule.drop else f"keep: {rule.why}",
        ]
        for rule in summary.rules
    ]


def _files(summary: AblationSummary) -> list[str]:
    files = [f"{proposed}, in place of {original}" for original, proposed in summary.pruned_files.items()]
    return [
        f"Proposed: {listing(files, 10, '; ')}. The changes: {summary.diff_file}. Your own files are untouched."
    ] * bool(files)


def show_ablation(summary: AblationSummary, console: Console) -> None:
    for label, text in sentences.warnings(summary.simulated, summary.interim):
        line(console, f"{label}.", text, "bold yellow")
    for claim, detail in answer(summary):
        line(console, claim, detail)
    console.print(table(grid(summary), labels=1))
    for text in (method(summary), *_files(summary)):
        line(console, "", text)
    for note in summary.notes:
        line(console, "Note:", note, "yellow")


def to_markdown(summary: AblationSummary) -> str:
    blocks = markdown.opening(summary.name, summary.simulated, sentences.warnings(summary.simulated, summary.interim))
    blocks += [f"**{markdown.text(claim)}** {markdown.text(detail)}" for claim, detail in answer(summary)]
    blocks += [markdown.table(grid(summary)), *map(markdown.text, (method(summary), *_files(summary), *summary.notes))]
    return "\n\n".join(blocks) + "\n"


def _stretches(
    summary: AblationSummary, experiment: Experiment
) -> Iterator[tuple[str, list[tuple[str, RuleEffect | None, bool]]]]:
    """Each file in pieces: the text, the rule that it belongs to, and whether it is that rule's first piece."""
    assert experiment.ablation
    for path, document in experiment.ablation.documents.items():
        own = [rule for rule, unit in zip(summary.rules, experiment.ablation.units, strict=True) if unit.path == path]
        owners = {place: index for index, rule in enumerate(own) for place in rule.lines}
        lines, owner = [], -1
        for place, text in enumerate(LINE.findall(experiment.contents.text(document.original)), 1):
            owner = owners.get(place, -1 if text.strip() else owner)  # a blank line doesn't break a section
            lines.append((owner, text))
        pieces, seen = [], set()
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
            warnings=sentences.warnings(summary.simulated, summary.interim),
            answer=list(answer(summary)),
            files=_files(summary),
            method=method(summary),
            documents=list(_stretches(summary, experiment)),
            proposals=proposals(experiment),
        )
    )
