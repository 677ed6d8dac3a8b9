"""From an experiment to the screening of its baseline's rules, and on to a pruned file."""

import random
from collections import defaultdict
from collections.abc import Collection, Iterator, Sequence
from dataclasses import dataclass
from pathlib import Path

from bench.content.files import BlobRef, BlobStore, digest_of
from bench.errors import InputError
from bench.experiment.file_at_revision import original_of
from bench.experiment.loading.scoring import metric_names
from bench.experiment.metric_info import info_of
from bench.experiment.model import (
    PRUNED,
    SCREENING,
    WHOLE,
    Ablation,
    AblationUnit,
    Confirmation,
    DesignRow,
    Experiment,
    InstructionFile,
    Scoring,
    Variant,
)
from bench.experiment.rule_index import SYSTEM_PROMPTS, instruction_files
from bench.instructions import markdown
from bench.instructions.rules import Outline, Rule
from bench.text import excerpt, suggestion

MAX_RUNS = 20_000
MIN_PROMPTS = 3


@dataclass(frozen=True)
class Scope:
    """What to screen, and by what."""

    by: str = "section"  # or rule
    within: Sequence[str] = ()
    pins: Sequence[str] = ()
    metrics: Sequence[str] = ()
    judge: bool | None = None  # None: if the experiment names one


def split_into_units(experiment: Experiment, scope: Scope) -> Experiment:
    """Keep the baseline alone, and split its instructions into parts. No run is planned yet."""
    if len(experiment.prompts) < MIN_PROMPTS:
        raise InputError(f"screening needs at least {MIN_PROMPTS} prompts, and is better with ten. Add some.")
    baseline = _with_project_instructions(experiment)
    contents = experiment.contents
    if baseline.dropped:
        raise InputError(
            f"the baseline {baseline.name!r} has `drop_sections`, so a pruned file wouldn't be yours less some rules. "
            "Choose another `baseline`, and narrow it with --within."
        )
    files = instruction_files(baseline)
    files |= {key: contents.add_text(getattr(baseline, key)) for key in SYSTEM_PROMPTS if getattr(baseline, key)}
    documents = {path: _document(baseline, path, file, contents) for path, file in files.items()}
    texts = {path: contents.text(file) for path, file in files.items()}
    _require_sections(scope.within, texts.values())
    units = [unit for path, text in texts.items() for unit in _units(path, text, scope)]
    for pin in scope.pins:
        if not any(_holds(text, pin) for text in texts.values()):
            raise InputError(f"--pin: no rule or heading holds {pin!r}. Copy a few of its words.")
    metrics, scoring = _scoring(experiment, scope)
    ablation = Ablation(by=scope.by, units=units, documents=documents, metrics=metrics)
    if not ablation.screened:
        fix = "Pin fewer." if units else "Give it `claude_md` or `user_claude_md`, or choose another `baseline`."
        fix += "".join(f" Note that {note}." for note in baseline.notes)
        raise InputError(f"the baseline {baseline.name!r} has no rule to screen. {fix}")
    update = {"variants": {WHOLE: baseline.changed(name=WHOLE)}, "scoring": scoring, "ablation": ablation}
    return experiment.model_copy(update=update | {"name": experiment.name + SCREENING, "stopping": "fixed"})


def _with_project_instructions(experiment: Experiment) -> Variant:
    """Make the workspace's own instruction files the baseline's, if every prompt has the same."""
    baseline = experiment.variants[experiment.scoring.baseline]
    prompts = list({prompt.start: prompt for prompt in experiment.prompts.values()}.values())
    trees = [experiment.workspace_files(baseline, prompt) for prompt in prompts]
    folders = [one.origin for one in experiment.workspaces.values() if not one.is_revision]
    files = dict(baseline.workspace)
    origins = dict(baseline.origins)
    notes = list(baseline.notes)
    for path in baseline.project_instructions:
        name = path.removeprefix("workspace/")
        versions = {tree.get(name) for tree in trees}
        if len(versions) > 1:
            notes.append(
                f"the project's {name} differs between prompts, so it stays whole. Name one version in `files`"
            )
            continue
        files[name] = versions.pop()
        own = Path(f"{folders[0]}/{name}") if folders else None
        if own and own.is_file() and digest_of(own.read_bytes()) == trees[0][name].digest:
            origins[path] = str(own)
    return baseline.changed(workspace=files, origins=origins, notes=notes)


def _document(baseline: Variant, path: str, delivered: BlobRef, contents: BlobStore) -> InstructionFile:
    """Find the user's own bytes of a file, so that a proposal keeps their line ends and import paths."""
    origin = baseline.origins.get(path)
    if origin:
        own = contents.add_text(Path(origin).read_bytes().decode())
        shapes = [[rule.lines for rule in Outline(contents.exact(file)).rules] for file in (own, delivered)]
        if shapes[0] == shapes[1]:
            return InstructionFile(origin=original_of(origin), original=own, delivered=delivered)
    return InstructionFile(origin=None, original=delivered, delivered=delivered)


def _require_sections(names: Sequence[str], texts: Collection[str]) -> None:
    for name in names:
        if not any(markdown.named_sections(text, name) for text in texts):
            titles = dict.fromkeys(section.title for text in texts for section in markdown.sections(text))
            raise InputError(f"--within: there is no section {name!r}. {suggestion(name, titles)}")


def _holds(text: str, words: str) -> bool:
    return " ".join(words.casefold().split()) in " ".join(text.casefold().split())


def _units(path: str, text: str, scope: Scope) -> Iterator[AblationUnit]:
    """Split a file into parts. By section, a part is the rules right under one heading, without its subsections."""
    outline = Outline(text)
    chosen = [section for name in scope.within for section in markdown.named_sections(text, name)]
    cited = [other for rule in outline.rules for other in outline.cited_by(rule) if other is not rule]
    groups: dict[tuple[object, str | None], list[tuple[int, Rule]]] = defaultdict(list)
    for index, rule in enumerate(outline.rules):
        if scope.within and not any(section.start <= rule.lines[0] < section.end for section in chosen):
            continue
        is_pinned = any(_holds(f"{rule.heading}\n{rule.lead_in} {rule.text}", pin) for pin in scope.pins)
        held = "structural" if rule.is_structural else None
        if is_pinned:
            held = "pinned"
        groups[index if scope.by == "rule" else tuple(rule.sections[-1:]), held].append((index, rule))
    for (_, held), numbered in groups.items():
        indexes, rules = zip(*numbered, strict=True)
        lines = sorted(line for rule in rules for line in rule.lines)
        title = rules[0].sections[-1].title if scope.by == "section" and rules[0].sections else ""
        yield AblationUnit(
            path=path,
            rules=list(indexes),
            keys=[rule.key for rule in rules],
            lines=lines,
            section=rules[0].heading,
            title=title or excerpt(rules[0].text, 80),
            text=rules[0].text if scope.by == "rule" else "\n".join([title, *(rule.text for rule in rules)]).strip(),
            held=held,
            is_cited=any(rule is other for rule in rules for other in cited),
        )


def _scoring(experiment: Experiment, scope: Scope) -> tuple[list[str], Scoring]:
    """Choose the metrics. Ask the judge only about compliance, and about what those metrics need."""
    scoring = experiment.scoring
    counted = [name for name in scoring.headline if not info_of(name).is_judged]
    named = scope.metrics or filter(None, [scoring.primary, *counted, *scoring.margins, *scoring.goals])
    metrics = list(dict.fromkeys(named))
    if not metrics:
        raise InputError("name what the rules should affect: set `primary` in the experiment, or give --metric.")
    known = [name for name in metric_names(scoring, experiment.has_sequences) if info_of(name).source != "win"]
    for metric in metrics:
        if metric not in known:
            raise InputError(f"screening can't use the metric {metric!r}. Give --metric. {suggestion(metric, known)}")
    judged = [info_of(metric).subject for metric in metrics if info_of(metric).is_judged]
    if judged and scope.judge is False:
        raise InputError(f"judge.{judged[0]} needs the judge. Leave out --no-judge, or give another --metric.")
    axes = {name: text for name, text in scoring.judge.axes.items() if name in judged}
    compliance = bool(judged) or (scoring.judge.is_named if scope.judge is None else scope.judge)
    judge = scoring.judge.model_copy(update={"axes": axes, "pairwise": {}, "compliance": compliance})
    rubrics = scoring.rubrics if set(judged) - {*axes, "compliance"} else {}
    update = {"baseline": WHOLE, "primary": metrics[0], "headline": [], "judge": judge, "rubrics": rubrics}
    return metrics, scoring.model_copy(update=update)


def screening_runs(experiment: Experiment) -> int:
    from bench.stats.plackett_burman import rows_for

    assert experiment.ablation
    return len(experiment.prompts) * rows_for(len(experiment.ablation.screened))


def with_rows(experiment: Experiment) -> Experiment:
    from bench.stats.plackett_burman import design

    runs = screening_runs(experiment)
    if runs > MAX_RUNS:
        raise InputError(f"{runs:,} runs are over the limit of {MAX_RUNS:,}. Use --within, or fewer prompts.")
    ablation = experiment.ablation
    pruner = Pruner(experiment)
    rows = {}
    assert ablation
    for number, prompt in enumerate(sorted(experiment.prompts), 1):
        switches = design(len(ablation.screened), random.Random(f"{experiment.seed} {prompt}"))
        for row, are_on in enumerate(switches, 1):
            off = [unit for unit, is_on in zip(ablation.screened, are_on, strict=True) if not is_on]
            rows[f"row-{number}-{row}"] = DesignRow(prompt=prompt, off=off, files=pruner.without(off, "delivered"))
    return experiment.model_copy(update={"ablation": ablation.model_copy(update={"rows": rows})})


def with_confirmation(experiment: Experiment, confirmation: Confirmation) -> Experiment:
    assert experiment.ablation
    pruner = Pruner(experiment)
    off = confirmation.dropped
    rows = experiment.ablation.rows | {PRUNED: DesignRow(prompt=None, off=off, files=pruner.without(off, "delivered"))}
    confirmation = confirmation.model_copy(update={"files": pruner.without(off, "original")})
    ablation = experiment.ablation.model_copy(update={"rows": rows, "confirmation": confirmation})
    return experiment.model_copy(update={"ablation": ablation})


class Pruner:
    def __init__(self, experiment: Experiment) -> None:
        assert experiment.ablation
        self.ablation = experiment.ablation
        self.contents = experiment.contents
        self._outlines: dict[BlobRef, Outline] = {}

    def without(self, off: Collection[int], version: str) -> dict[str, BlobRef]:
        """Return the files that change without these parts, as they are `delivered` or as the `original`."""
        removed: dict[str, list[int]] = defaultdict(list)
        for index in off:
            unit = self.ablation.units[index]
            removed[unit.path] += unit.rules
        files = {}
        for path, indexes in removed.items():
            file = getattr(self.ablation.documents[path], version)
            if file not in self._outlines:
                self._outlines[file] = Outline(self.contents.exact(file))
            outline = self._outlines[file]
            files[path] = self.contents.add_text(outline.without([outline.rules[index] for index in indexes]))
        return files
