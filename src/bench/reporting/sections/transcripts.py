"""What a batch's report shows besides numbers: how the variants differ, and transcripts side by side."""

import difflib
import json
from collections.abc import Iterator
from dataclasses import dataclass
from typing import Any

from bench.analysis.scores.from_batch import Scorer
from bench.analysis.summary.experiment import LoadedSummary, Summary
from bench.content.files import BlobRef, BlobStore
from bench.errors import Damaged
from bench.experiment.diff import differences, kind_of_change, parts
from bench.experiment.model import Experiment, Prompt
from bench.experiment.secrets.patterns import around, keys_in_command
from bench.judging.panel import PanelResult
from bench.judging.questions import RULES
from bench.store.records import CheckResult, Run
from bench.text import number

MAX_DIFFS = 30
MAX_DIFF_LINES = 300
LARGEST_DIFFED = 300_000
MAX_RESULTS = 60
MAX_PROMPTS = 50
MAX_STEPS = 60
MAX_CHARACTERS = 6000
TRANSCRIPT_BUDGET = 4_000_000


@dataclass(frozen=True)
class ConfigDiff:
    part: str
    change: str
    lines: list[str]


def diffs(experiment: Experiment, baseline: str) -> dict[str, list[ConfigDiff]]:
    base = parts(experiment.variants[baseline])
    found = {}
    for name in experiment.variants:
        if name != baseline:
            found[name] = [
                ConfigDiff(
                    part,
                    kind_of_change(before, after),
                    _diff_lines(before, after, experiment.contents) if index < MAX_DIFFS else [],
                )
                for index, (part, (before, after)) in enumerate(
                    differences(base, parts(experiment.variants[name])).items()
                )
            ]
    return found


def text_or_damage(file: BlobRef, contents: BlobStore) -> str:
    """Read a frozen file that is only to be shown, so that a damaged one doesn't cost the whole page."""
    try:
        return contents.text(file)
    except Damaged as error:
        return f"[{error}]"


def _without_keys(line: str) -> str:
    """Mask any key in a line. A hook's script is frozen as it is, but a report may be published."""
    return "[secret]".join(around(line, keys_in_command(line)))


def _diff_lines(before: Any, after: Any, contents: BlobStore) -> list[str]:
    def text(value: Any) -> str:
        if isinstance(value, BlobRef):
            return text_or_damage(value, contents)
        return value or "" if isinstance(value, str | None) else json.dumps(value, indent=2, ensure_ascii=False)

    texts = [text(before), text(after)]
    if any("\0" in one or len(one) > LARGEST_DIFFED for one in texts):
        return []
    lines = list(difflib.unified_diff(texts[0].splitlines(), texts[1].splitlines(), n=2, lineterm=""))[3:]
    lines = ["…" if line.startswith("@@") else line for line in lines]
    shown = [line[0] + _without_keys(line[1:2000])[:999] for line in lines[:MAX_DIFF_LINES]]
    return [*shown, "…"] if len(lines) > MAX_DIFF_LINES else shown


def loaded_by_all(summary: Summary) -> dict[str, list[str]]:
    """List what every variant loaded. It is mostly Claude Code's own, and would bury what differs."""
    loaded = [dict(variant.loaded) for variant in summary.variants if variant.runs and variant.loaded]
    return {
        kind: [name for name in loaded[0][kind] if all(name in one[kind] for one in loaded)]
        if loaded and kind != "instructions"
        else []
        for kind in LoadedSummary.model_fields
    }


@dataclass(frozen=True)
class Side:
    variant: str
    run: Run | None
    values: dict[str, float]
    checks: list[tuple[str, CheckResult | None]]
    panel_results: list[tuple[str, PanelResult]]  # each with a title


def transcripts(scorer: Scorer, summary: Summary) -> Iterator[tuple[Prompt, list[Side]]]:
    """Yield each prompt's first sample. If they don't all fit, take those that differ most on the primary metric."""
    batch = scorer.batch
    experiment = scorer.batch.experiment
    finished = batch.finished_keys()
    keys = {
        (planned.prompt, planned.variant): planned.key for planned in reversed(batch.plan) if planned.key in finished
    }
    prompts = [prompt for prompt in experiment.prompts if any((prompt, name) in keys for name in experiment.variants)]
    if len(prompts) > MAX_PROMPTS:
        primary = [comparison.by_prompt for comparison in summary.comparisons if comparison.metric == summary.primary]
        prompts.sort(key=lambda prompt: -max((abs(one.get(prompt, 0)) for one in primary), default=0))
    size = 0
    for prompt in prompts[:MAX_PROMPTS]:
        if size > TRANSCRIPT_BUDGET:
            return
        sides = []
        for name in sorted(experiment.variants, key=lambda name: name != summary.baseline):
            run = batch.read_run(keys[prompt, name]) if (prompt, name) in keys else None
            sides.append(side_of(scorer, run, variant=name))
        size += sum(map(_size_on_page, sides))
        yield experiment.prompts[prompt], sides


def _size_on_page(side: Side) -> int:
    """Guess the characters that a transcript adds to the page, markup included."""
    if side.run is None:
        return 0
    steps = [step for turn in side.run.turns for step in shown_steps(turn.steps)]
    size = sum(min(len(step.text), MAX_CHARACTERS) + 500 for step in steps)
    if side.run.diff:
        size += 3 * min(len(side.run.diff.text), MAX_CHARACTERS)
    return size + sum(300 + len(opinion.reason) for _, result in side.panel_results for opinion in result.opinions)


def side_of(scorer: Scorer, run: Run | None, max_results: int | None = MAX_RESULTS, variant: str = "") -> Side:
    if run is None:
        return Side(variant, None, {}, [], [])
    checks = [(check.description, result) for check, result in scorer.checked(run)]
    return Side(run.variant, run, dict(scorer.scores(run).values), checks, list(_titled(scorer, run))[:max_results])


def _titled(scorer: Scorer, run: Run) -> Iterator[tuple[str, PanelResult]]:
    """Give each of the judge's results a title. Of the rules, keep only those that were broken."""
    for pairwise in scorer.pairwise_results(run):
        for place, result in zip(("first", "second"), pairwise, strict=True):
            if result.opinions:
                yield (
                    f"{result.item.name} against {scorer.judgement_index.baseline}, with this one shown {place}",
                    result,
                )
    for result in scorer.panel_results(run):
        item = result.item
        if result.opinions and (item.kind is not RULES or result.score == 0):
            yield item.text if item.kind.prefix else item.name.removeprefix("main.").replace("_", " "), result


def outcome(result: PanelResult) -> str:
    if not result.is_made:
        return "missing."
    if result.item.scale:
        return f"{number(result.score)}."
    chosen = next((word for word, score in result.item.choices.items() if score == result.score), "no majority")
    return f"{chosen}." if result.item.choices else ""


def shown_steps(steps: list[Any], limit: int | None = None) -> list[Any]:
    """Keep the first and the last steps of a long turn. The last ones hold the answer."""
    limit = limit or MAX_STEPS
    return steps if len(steps) <= limit else steps[: limit // 2] + steps[-limit // 2 :]


def clipped(text: str, limit: int | None = None) -> str:
    limit = limit or MAX_CHARACTERS
    left_out = len(text) - limit
    return text if left_out <= 0 else f"{text[:limit]}\n[{left_out:,} more characters in the run's file]"
