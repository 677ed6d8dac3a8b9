"""Noticing a variant whose every run is rejected, so that the others aren't paid for with nothing to compare."""

from collections import defaultdict

from bench.running.job import Job
from bench.store.batch import Batch

ENOUGH_RUNS = 3


class Rejections:
    def __init__(self, batch: Batch) -> None:
        finished = batch.finished_keys()
        runs = [run for run in batch.full_plan if run.key in finished]
        self._working_variants = {run.variant for run in runs}
        self._working_prompts = {run.prompt for run in runs}
        self._rejected_prompts: dict[str, list[str]] = defaultdict(list)  # by variant
        self._last_errors: dict[str, str] = {}  # by variant

    def succeeded(self, job: Job) -> None:
        if job.kind == "run":
            self._working_variants.add(job.variant)
            self._working_prompts.add(job.prompt)

    def rejected(self, job: Job, error: str) -> None:
        if job.kind == "run":
            self._rejected_prompts[job.variant].append(job.prompt)
            self._last_errors[job.variant] = error

    @property
    def reason_to_stop(self) -> str | None:
        """Name a variant that only fails. A prompt may be to blame, so only those that have worked elsewhere count."""
        for variant in sorted(self._rejected_prompts.keys() - self._working_variants):
            rejected = [prompt for prompt in self._rejected_prompts[variant] if prompt in self._working_prompts]
            if len(rejected) >= ENOUGH_RUNS:
                error = self._last_errors[variant]
                return f"every run of the variant {variant!r} fails. The last: {error}. Correct it, or remove it."
        return None
