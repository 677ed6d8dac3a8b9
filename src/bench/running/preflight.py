"""Free trials before anything is spent: of each agent, and of each task's checks on the untouched workspace."""

from collections.abc import Awaitable, Callable, Sequence
from functools import partial

from bench.agents.claude_code.probe import reduced
from bench.errors import InputError
from bench.experiment.files import fingerprint
from bench.experiment.model import WHOLE, Variant
from bench.experiment.plan import Slot
from bench.metrics.checks import passes
from bench.metrics.patterns import Patterns
from bench.running.job import Job, Result
from bench.running.sitting import Sitting
from bench.running.work import Work
from bench.store.records import Transcript
from bench.words import excerpt, listing

LONGEST_TRIAL = 1  # minutes for one check; a task may well be about a hang


class Preflight:
    def __init__(self, sitting: Sitting) -> None:
        self.sitting, self.experiment = sitting, sitting.experiment
        self.problems: list[str] = []
        self.passing: set[str] = set()  # prompts

    def run(self, slots: Sequence[Slot]) -> None:
        """Raise InputError if the runs couldn't give what the experiment asks for."""
        finished = self.sitting.batch.finished_keys()
        tried = {
            self._trial_of(slot) for slot in self.sitting.batch.plan if slot.key in finished and self._has_checks(slot)
        }
        trials = {self._trial_of(slot): slot for slot in reversed(slots) if self._has_checks(slot)}
        jobs = [self._job(self._try_checks, slot) for trial, slot in trials.items() if trial not in tried]
        self.sitting.work_for_free([*self._probes(slots), *jobs], "trials" if jobs else "")
        if self.problems:
            raise InputError(f"{min(self.problems)} No run was spent.")
        if self.passing:
            self.sitting.observer.say(
                f"The checks of {listing(sorted(self.passing), 5)} all pass before any change, "
                "so an agent that does nothing passes too."
            )

    def _variant(self, slot: Slot) -> Variant:
        """An ablation's rows differ from the whole only in their instructions."""
        return self.experiment.variants[WHOLE if self.experiment.ablation else slot.variant]

    def _has_checks(self, slot: Slot) -> bool:
        return any(check.needs_workspace for check in self.experiment.scoring.checks.get(slot.prompt, ()))

    def _trial_of(self, slot: Slot) -> str:
        """Fingerprint what decides which programs a check finds. Variants that agree on that need one trial."""
        variant = self._variant(slot)
        return fingerprint(slot.prompt, variant.setup, variant.env, repr(variant.agent.sandbox))

    def _probes(self, slots: Sequence[Slot]) -> list[Job]:
        by_variant = {self._variant(slot).name: slot for slot in reversed(slots)}
        of_claude_code = [slot for slot in by_variant.values() if self._variant(slot).agent.kind == "claude-code"]
        distinct = {reduced(self._variant(slot)).fingerprint: slot for slot in of_claude_code}
        return [self._job(self._probe, slot) for slot in distinct.values()]

    def _job(self, trial: Callable[[Slot, str], Awaitable[Result]], slot: Slot) -> Job:
        return Job("check", f"trial of {slot.variant} {slot.prompt}", partial(trial, slot), slot.variant, slot.prompt)

    async def _probe(self, slot: Slot, attempt_id: str) -> Result:
        lost = await self.sitting.workshop.probe(slot.variant)
        problems = [f"in the variant {slot.variant!r}, {one}. Remove that, or choose another model." for one in lost]
        return Result(partial(self.problems.extend, problems))

    async def _try_checks(self, slot: Slot, attempt_id: str) -> Result:
        every = self.experiment.scoring.checks[slot.prompt]
        checks = [
            check.model_copy(update={"minutes": min(check.minutes, LONGEST_TRIAL)})
            for check in every
            if check.needs_workspace
        ]
        outcomes = await self.sitting.workshop.check(slot.variant, slot.prompt, Work(), checks)
        others = [passes(check, Transcript(), Patterns()) for check in every if not check.needs_workspace]
        if all(outcome.succeeded for outcome in outcomes) and all(others):
            self.passing.add(slot.prompt)
        problems = [
            f"the check `{excerpt(check.command or '', 80)}` of the prompt {slot.prompt!r} needs {outcome.program}, "
            "which isn't on its PATH or can't be run there. Install it in `setup`, open its folder with "
            "`sandbox: {read: [...]}`, or give a `solution` that supplies it."
            for check, outcome in zip(checks, outcomes, strict=True)
            if outcome.program
        ]
        return Result(partial(self.problems.extend, problems))
