"""Free trials before anything is spent: of each agent, and of each task's checks on the untouched workspace."""

from collections.abc import Awaitable, Callable, Sequence
from functools import partial

from bench.agents.claude_code.probe import reduced
from bench.content.files import fingerprint
from bench.errors import InputError
from bench.experiment.model import WHOLE, Variant
from bench.experiment.schedule import PlannedRun
from bench.metrics.checks import passes
from bench.metrics.patterns import Patterns
from bench.running.job import Job, JobResult
from bench.running.session import RunSession
from bench.running.workspace.stored_changes import WorkspaceChanges
from bench.store.records import Transcript
from bench.text import excerpt, listing

LONGEST_TRIAL = 1  # minutes for one check; a task may well be about a hang


class Preflight:
    def __init__(self, session: RunSession) -> None:
        self.session, self.experiment = session, session.experiment
        self.problems: list[str] = []
        self.passing: set[str] = set()  # prompts

    def run(self, slots: Sequence[PlannedRun]) -> None:
        """Raise InputError if the runs couldn't give what the experiment asks for."""
        finished = self.session.batch.finished_keys()
        tried = {
            self._trial_of(planned_run)
            for planned_run in self.session.batch.plan
            if planned_run.key in finished and self._has_checks(planned_run)
        }
        trials = {
            self._trial_of(planned_run): planned_run for planned_run in reversed(slots) if self._has_checks(planned_run)
        }
        jobs = [self._job(self._try_checks, planned_run) for trial, planned_run in trials.items() if trial not in tried]
        self.session.run_local_jobs([*self._probes(slots), *jobs], "trials" if jobs else "")
        if self.problems:
            raise InputError(f"{min(self.problems)} No run was spent.")
        if self.passing:
            self.session.observer.say(
                f"The checks of {listing(sorted(self.passing), 5)} all pass before any change, "
                "so an agent that does nothing passes too."
            )

    def _variant(self, planned_run: PlannedRun) -> Variant:
        """An ablation's rows differ from the whole only in their instructions."""
        return self.experiment.variants[WHOLE if self.experiment.ablation else planned_run.variant]

    def _has_checks(self, planned_run: PlannedRun) -> bool:
        return any(check.needs_workspace for check in self.experiment.scoring.checks.get(planned_run.prompt, ()))

    def _trial_of(self, planned_run: PlannedRun) -> str:
        """Fingerprint what decides which programs a check finds. Variants that agree on that need one trial."""
        variant = self._variant(planned_run)
        return fingerprint(planned_run.prompt, variant.setup, variant.env, repr(variant.agent.sandbox))

    def _probes(self, slots: Sequence[PlannedRun]) -> list[Job]:
        by_variant = {self._variant(planned_run).name: planned_run for planned_run in reversed(slots)}
        of_claude_code = [
            planned_run for planned_run in by_variant.values() if self._variant(planned_run).agent.kind == "claude-code"
        ]
        distinct = {reduced(self._variant(planned_run)).fingerprint: planned_run for planned_run in of_claude_code}
        return [self._job(self._probe, planned_run) for planned_run in distinct.values()]

    def _job(self, trial: Callable[[PlannedRun, str], Awaitable[JobResult]], planned_run: PlannedRun) -> Job:
        return Job(
            "check",
            f"trial of {planned_run.variant} {planned_run.prompt}",
            partial(trial, planned_run),
            planned_run.variant,
            planned_run.prompt,
        )

    async def _probe(self, planned_run: PlannedRun, attempt_id: str) -> JobResult:
        lost = await self.session.executor.probe(planned_run.variant)
        problems = [
            f"in the variant {planned_run.variant!r}, {one}. Remove that, or choose another model." for one in lost
        ]
        return JobResult(partial(self.problems.extend, problems))

    async def _try_checks(self, planned_run: PlannedRun, attempt_id: str) -> JobResult:
        every = self.experiment.scoring.checks[planned_run.prompt]
        checks = [
            check.model_copy(update={"minutes": min(check.minutes, LONGEST_TRIAL)})
            for check in every
            if check.needs_workspace
        ]
        outcomes = await self.session.executor.check(
            planned_run.variant, planned_run.prompt, WorkspaceChanges(), checks
        )
        others = [passes(check, Transcript(), Patterns()) for check in every if not check.needs_workspace]
        if all(outcome.succeeded for outcome in outcomes) and all(others):
            self.passing.add(planned_run.prompt)
        problems = [
            f"the check `{excerpt(check.command or '', 80)}` of the prompt {planned_run.prompt!r} "
            f"needs {outcome.program}, "
            "which isn't on its PATH or can't be run there. Install it in `setup`, open its folder with "
            "`sandbox: {read: [...]}`, or give a `solution` that supplies it."
            for check, outcome in zip(checks, outcomes, strict=True)
            if outcome.program
        ]
        return JobResult(partial(self.problems.extend, problems))
