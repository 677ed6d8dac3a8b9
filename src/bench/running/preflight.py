"""Free trials before any paid run: of each agent, and of each task's checks on the untouched workspace."""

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

MAX_TRIAL_MINUTES = 1  # for one check, since the task may be to fix a hang


class Preflight:
    def __init__(self, session: RunSession) -> None:
        self.session = session
        self.experiment = session.experiment
        self.problems: list[str] = []
        self.passing_prompts: set[str] = set()  # those whose checks pass before any change

    def run(self, plan: Sequence[PlannedRun]) -> None:
        """Raise InputError if these runs couldn't give what the experiment asks for."""
        check_jobs = self._check_jobs(plan)
        self.session.run_local_jobs([*self._probe_jobs(plan), *check_jobs], "trials" if check_jobs else "")
        if self.problems:
            raise InputError(f"{min(self.problems)} No run was spent.")
        if self.passing_prompts:
            self.session.observer.say(
                f"The checks of {listing(sorted(self.passing_prompts), 5)} all pass before any change, "
                "so an agent that does nothing passes too."
            )

    def _check_jobs(self, plan: Sequence[PlannedRun]) -> list[Job]:
        """Make one job for each trial of checks, unless a finished run shows that it was made before."""
        batch = self.session.batch
        finished = batch.finished_keys()
        tried = {self._trial_key(run) for run in batch.plan if run.key in finished and self._has_checks(run)}
        trials = {self._trial_key(run): run for run in reversed(plan) if self._has_checks(run)}
        return [self._job(self._try_checks, run) for key, run in trials.items() if key not in tried]

    def _probe_jobs(self, plan: Sequence[PlannedRun]) -> list[Job]:
        """Make one job for each distinct configuration of Claude Code."""
        by_variant = {self._variant(run).name: run for run in reversed(plan)}
        by_configuration = {}
        for run in by_variant.values():
            variant = self._variant(run)
            if variant.agent.kind == "claude-code":
                by_configuration[reduced(variant).fingerprint] = run
        return [self._job(self._probe, run) for run in by_configuration.values()]

    def _variant(self, run: PlannedRun) -> Variant:
        """Return the variant to try. An ablation's rows differ from the whole only in their instructions."""
        return self.experiment.variants[WHOLE if self.experiment.ablation else run.variant]

    def _has_checks(self, run: PlannedRun) -> bool:
        return any(check.needs_workspace for check in self.experiment.scoring.checks.get(run.prompt, ()))

    def _trial_key(self, run: PlannedRun) -> str:
        """Fingerprint what decides which programs a check finds. Variants that agree on that need one trial."""
        variant = self._variant(run)
        return fingerprint(run.prompt, variant.setup, variant.env, repr(variant.agent.sandbox))

    def _job(self, trial: Callable[[PlannedRun, str], Awaitable[JobResult]], run: PlannedRun) -> Job:
        return Job("check", f"trial of {run.variant} {run.prompt}", partial(trial, run), run.variant, run.prompt)

    async def _probe(self, run: PlannedRun, attempt_id: str) -> JobResult:
        lost_settings = await self.session.executor.probe(run.variant)
        fix = "Remove that, or choose another model."
        problems = [f"in the variant {run.variant!r}, {setting}. {fix}" for setting in lost_settings]
        return JobResult(partial(self.problems.extend, problems))

    async def _try_checks(self, run: PlannedRun, attempt_id: str) -> JobResult:
        workspace_checks = []
        transcript_results = []
        for check in self.experiment.scoring.checks[run.prompt]:
            if check.needs_workspace:
                workspace_checks.append(check.model_copy(update={"minutes": min(check.minutes, MAX_TRIAL_MINUTES)}))
            else:
                transcript_results.append(passes(check, Transcript(), Patterns()))
        outcomes = await self.session.executor.check(run.variant, run.prompt, WorkspaceChanges(), workspace_checks)
        if all(outcome.succeeded for outcome in outcomes) and all(transcript_results):
            self.passing_prompts.add(run.prompt)
        problems = []
        for check, outcome in zip(workspace_checks, outcomes, strict=True):
            if outcome.program:
                problems.append(_missing_program_message(check.command or "", run.prompt, outcome.program))
        return JobResult(partial(self.problems.extend, problems))


def _missing_program_message(command: str, prompt: str, program: str) -> str:
    return (
        f"the check `{excerpt(command, 80)}` of the prompt {prompt!r} needs {program}, "
        "which isn't on its PATH or can't be run there. Install it in `setup`, open its folder with "
        "`sandbox: {read: [...]}`, or give a `solution` that supplies it."
    )
