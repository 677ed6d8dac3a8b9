"""Noticing a variant whose every run is rejected, so that the others aren't paid for with nothing to compare."""

from collections import defaultdict

from bench.running.job import Job
from bench.store.batch import Batch

ENOUGH_RUNS = 3


class Rejections:
    def __init__(self, batch: Batch) -> None:
        finished = batch.finished_keys()
        slots = [planned_run for planned_run in batch.full_plan if planned_run.key in finished]
        self._working_variants = {planned_run.variant for planned_run in slots}
        self._working_prompts = {planned_run.prompt for planned_run in slots}
        self._prompts: dict[str, list[str]] = defaultdict(list)  # by variant, of each rejected run
        self._errors: dict[str, str] = {}  # by variant, the last

    def succeeded(self, job: Job) -> None:
        if job.kind == "run":
            self._working_variants.add(job.variant)
            self._working_prompts.add(job.prompt)

    def rejected(self, job: Job, error: str) -> None:
        if job.kind == "run":
            self._prompts[job.variant].append(job.prompt)
            self._errors[job.variant] = error

    @property
    def reason_to_stop(self) -> str | None:
        """A rejection counts only on a prompt that another variant has run, since the prompt may be to blame."""
        for variant in sorted(self._prompts.keys() - self._working_variants):
            if sum(prompt in self._working_prompts for prompt in self._prompts[variant]) >= ENOUGH_RUNS:
                error = self._errors[variant]
                return f"every run of the variant {variant!r} fails. The last: {error}. Correct it, or remove it."
        return None
