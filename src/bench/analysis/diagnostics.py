"""How a batch's runs came about: what loaded, how they ended, and anything that could mislead a reader."""

from collections import Counter, defaultdict
from collections.abc import Iterator
from dataclasses import dataclass, field

from bench.analysis.run_notes import RunNotes
from bench.analysis.scores.from_batch import Scorer
from bench.analysis.summary.base import SpendSummary
from bench.analysis.summary.experiment import LoadedSummary, VariantSummary
from bench.content.files import BlobRef
from bench.experiment.diff import list_changes
from bench.instructions.imports import leftover_text
from bench.store.records import Run
from bench.store.spend import Spend
from bench.text import count, duration, listing, shared_notes

FAR_APART = 3600  # seconds
MAX_REASONS = 5


@dataclass
class VariantRuns:
    """One variant's runs."""

    endings: Counter[str] = field(default_factory=Counter)
    denied: Counter[str] = field(default_factory=Counter)
    runs_with_denials: int = 0
    touched_tests: Counter[str] = field(default_factory=Counter)
    runs_touching_tests: int = 0
    is_verified: bool = True
    models: Counter[str] = field(default_factory=Counter)
    loaded: dict[str, Counter[str]] = field(default_factory=lambda: defaultdict(Counter))
    spend: Spend = field(default_factory=Spend)
    cut_short: set[str] = field(default_factory=set)
    started: dict[tuple[str, int], float] = field(default_factory=dict)
    files: dict[str, set[BlobRef]] = field(default_factory=lambda: defaultdict(set))
    workspaces: dict[str, str] = field(default_factory=dict)  # by prompt, a fingerprint of what the agent found

    def gaps(self, other: "VariantRuns") -> list[float]:
        """Return the seconds between the two runs of each pair."""
        return [abs(at - other.started[key]) for key, at in self.started.items() if key in other.started]


class RunDiagnostics:
    def __init__(self, scorer: Scorer) -> None:
        self.batch = scorer.batch
        self.experiment = scorer.batch.experiment
        self.scorer = scorer
        self.attempts = self.batch.attempts()
        self.tallies = {name: VariantRuns() for name in self.experiment.variants}
        self.versions: Counter[str] = Counter()
        self.keys: set[str] = set()
        self.unchecked: Counter[str] = Counter()  # runs, by the reason
        self._reasons = {(one.run, one.check): one.reason for one in self.batch.missing_checks}
        self.run_notes = RunNotes()
        self.command_passes: Counter[str] = Counter()
        self.command_output: dict[str, str] = {}

    def add(self, run: Run) -> None:
        tally = self.tallies[run.variant]
        denied = [step.tool or "" for step in run.tool_calls if step.denied]
        tally.endings[run.ending] += 1
        tally.denied.update(denied)
        if denied:
            tally.runs_with_denials += 1
        tally.models[run.model] += 1
        tally.is_verified &= run.is_verified
        tally.spend.add(run.cost_usd)
        tally.started[run.prompt, run.sample] = run.started
        if run.start:
            tally.workspaces[run.prompt] = run.start
        if denied or run.ending != "completed":
            tally.cut_short.add(run.prompt)
        for kind, names in run.loaded:
            tally.loaded[kind].update(iter(names))
        for path, file in run.loaded.instructions.items():
            tally.files[path].add(file)
        self.keys.add(run.key)
        self.versions[run.agent_version] += 1
        tally.touched_tests.update(run.touched_tests)
        if run.touched_tests:
            tally.runs_touching_tests += 1
        self._add_checks(run)

    def _add_checks(self, run: Run) -> None:
        checked = self.scorer.checked(run)
        self.run_notes.add(run, (result for _, result in checked))
        unmade = [(run.id, check.fingerprint) for check, result in checked if result is None and check.needs_workspace]
        unknown = "the agent's changes weren't stored" if run.changes is None else "they couldn't be made"
        self.unchecked.update({self._reasons.get(key, unknown) for key in unmade})
        for check, result in checked:
            if check.command and result:
                self.command_passes[check.command] += result.passed
                self.command_output[check.command] = result.output

    def variants(self, baseline: str) -> list[VariantSummary]:
        planned = Counter(run.variant for run in self.batch.plan)
        variant_of = {run.key: run.variant for run in self.batch.plan}
        failed = Counter(
            variant_of.get(one.key) for one in self.attempts if one.kind == "run" and one.state == "failed"
        )
        identical_variants = self.experiment.identical_variants()
        summaries = []
        for name, variant in self.experiment.variants.items():
            tally = self.tallies[name]
            runs = tally.endings.total()
            summaries.append(
                VariantSummary(
                    name=name,
                    group=variant.group,
                    levels=variant.levels,
                    runs=runs,
                    capped=runs - tally.endings["completed"],
                    missing=planned[name] - runs,
                    far_apart=sum(gap > FAR_APART for gap in tally.gaps(self.tallies[baseline])),
                    identical_to=identical_variants.get(name),
                    changes=list_changes(self.experiment.variants[baseline], variant),
                    endings=tally.endings,
                    runs_with_denials=tally.runs_with_denials,
                    denied_tools=tally.denied,
                    failed_attempts=failed[name],
                    cost_usd=None if tally.spend.unpriced else tally.spend.usd,
                    models=list(tally.models),
                    loaded=LoadedSummary(**tally.loaded),
                    is_verified=tally.is_verified,
                    left_out=variant.left_out,
                )
            )
        return summaries

    def spend(self) -> dict[str, SpendSummary]:
        parts = {
            "runs": [one for one in self.attempts if one.kind == "run" and one.state == "done"],
            "failed attempts": [one for one in self.attempts if one.kind == "run" and one.state != "done"],
            "judging": [one for one in self.attempts if one.kind == "judge"],
            "total": self.attempts,
        }
        return {name: SpendSummary.of(attempts) for name, attempts in parts.items()}

    def notes(self, baseline: str) -> Iterator[str]:
        yield from self._missing()
        unverified = [name for name, tally in self.tallies.items() if not tally.is_verified]
        if unverified:
            yield f"What loaded is not verified for {listing(unverified)}: the agent can't show which files it read."
        variants = self.experiment.variants.values()
        yield from shared_notes((variant.name, note) for variant in variants for note in variant.notes)
        yield from self.run_notes.lines()
        for name in self.tallies:
            yield from self._about_variant(name, baseline)
        for agent in {version.split()[0] for version in self.versions if version}:
            versions = {v: n for v, n in self.versions.items() if v.startswith(agent)}
            if len(versions) > 1:
                yield f"The agent's version changed during the batch: {_counted(versions)}."
        broken = [command for command, passes in self.command_passes.items() if not passes]
        if broken:
            last_line = self.command_output[broken[0]].strip().rpartition("\n")[2][:200]
            others = f" So did {count(len(broken) - 1, 'other')}." if len(broken) > 1 else ""
            said = f"It said: {last_line.rstrip('.') or 'nothing'}.{others}"
            yield f"The check `{broken[0]}` failed in every run, so it may be broken. {said}"

    def _missing(self) -> Iterator[str]:
        planned = {run.key for run in self.batch.plan}
        damaged = (self.batch.finished_keys() & planned) - self.keys
        if damaged:
            files = f"{count(len(damaged), 'run file')} can't be read ({listing(sorted(damaged), 2)})"
            yield f"{files}. `bench resume` runs them again."
        errors = {one.key: one.error for one in self.attempts if one.kind == "run" and one.error}
        lost = [error for key, error in errors.items() if key in planned and key not in self.keys]
        if lost:
            yield f"Errors left {count(len(lost), 'run')} missing, not scored. The last: {lost[-1]}."
        for reason, runs in self.unchecked.most_common(MAX_REASONS):
            yield f"Checks of {count(runs, 'run')} are missing, not failed: {reason}."

    def _about_variant(self, name: str, baseline_name: str) -> Iterator[str]:
        tally = self.tallies[name]
        variant = self.experiment.variants[name]
        text = self.experiment.contents.text
        # Loading has checked the variant's own files. Others, a workspace's or in a swap the user's, show only now.
        others = {
            path: "\n".join(map(text, seen))
            for path, seen in tally.files.items()
            if variant.dropped and not variant.file(path)
        }
        yield from (f"{name}: {note}." for note in leftover_text(variant.dropped, others))
        yield from self._how_runs_ended(name)
        yield from self._what_differed(name, baseline_name)

    def _how_runs_ended(self, name: str) -> Iterator[str]:
        tally = self.tallies[name]
        runs = count(tally.endings.total(), "run")
        capped = {ending.replace("_", " "): n for ending, n in tally.endings.items() if ending != "completed"}
        if capped:
            yield f"{name}: {sum(capped.values()):,} of {runs} were capped, and scored as is: {_counted(capped)}."
        if tally.denied:
            yield f"{name}: tools were denied in {tally.runs_with_denials:,} of {runs}: {listing(tally.denied)}."
        if tally.touched_tests:
            files = listing(path for path, _ in tally.touched_tests.most_common())
            yield (
                f"{name}: the agent changed existing tests or the test runner's settings in "
                f"{tally.runs_touching_tests:,} of {runs}: {files}."
            )

    def _what_differed(self, name: str, baseline_name: str) -> Iterator[str]:
        """Note what differed between runs though it shouldn't have, or was the same though it should have differed."""
        tally = self.tallies[name]
        baseline = self.tallies[baseline_name]
        variant = self.experiment.variants[name]
        if len(tally.models) > 1:
            yield f"{name}: the model changed during the batch: {_counted(tally.models)}."
        asked = {self.experiment.variants[one].agent.model for one in (name, baseline_name)}
        if len(asked) == len(tally.models) == len(baseline.models) == 1 and set(tally.models) != set(baseline.models):
            yield f"{name}: the model was {min(tally.models)}, but the baseline's was {min(baseline.models)}."
        changed = [path for path, seen in tally.files.items() if len(seen) > 1 and not path.startswith("workspace/")]
        if changed:
            yield f"{name}: {listing(changed)} changed during the batch."
        same = [prompt for prompt, start in tally.workspaces.items() if baseline.workspaces.get(prompt) == start]
        if same and variant.workspace_fingerprint != self.experiment.variants[baseline_name].workspace_fingerprint:
            yield f"{name}: it left the workspace as the baseline has it on {count(len(same), 'prompt')}."
        gaps = tally.gaps(baseline)
        far = [gap for gap in gaps if gap > FAR_APART]
        if far:
            yield (
                f"{name}: {len(far):,} of {count(len(gaps), 'pair')} ran far apart from the baseline (up to "
                f"{duration(max(far))}), so a change in the service could pass for an effect."
            )


def _counted(runs: dict[str, int]) -> str:
    return listing(f"{name} ({count(number, 'run')})" for name, number in runs.items())
