"""Trying an experiment out in a batch that is thrown away: its workspaces, its solutions, and what loads."""

import tempfile
from collections.abc import Iterable, Iterator
from pathlib import Path

from bench.errors import InputError, Interrupted, Stopped
from bench.experiment.model import Experiment, Prompt, Variant
from bench.experiment.rule_index import SYSTEM_PROMPTS
from bench.experiment.schedule import matrix
from bench.instructions.markdown import body, estimated_tokens
from bench.planning.power import VariantPlan
from bench.progress import Observer, Progress
from bench.running.executor.backend import LOCAL
from bench.running.runs import run_jobs
from bench.running.session import RunSession
from bench.running.workspace_trials import NoOpVariant, SolutionCheck, idle_variants, try_solutions
from bench.store.batch import Batch
from bench.store.records import Run
from bench.workflows.support import consent

PROBE = "Hello."


def dry_run(
    experiment: Experiment, observer: Observer
) -> tuple[list[VariantPlan], list[NoOpVariant], list[SolutionCheck]]:
    """Each variant is rehearsed once, in private, on the first prompt's workspace."""
    first = next(iter(experiment.prompts.values()))
    probe = Prompt(**dict(first) | {"turns": [PROBE]})
    pacing = experiment.pacing.model_copy(update={"budget_usd": None})
    plain = {"samples": 1, "isolation": "private", "stopping": "fixed", "ablation": None, "pacing": pacing}
    trial = experiment.model_copy(update=plain | {"prompts": experiment.prompts | {probe.id: probe}})
    consent.warn_and_confirm(trial, 0, LOCAL, observer)
    agents = [variant.agent for variant in trial.variants.values()]
    pace = consent.announce_access(agents, None, LOCAL, Observer(), simulated=True)
    with tempfile.TemporaryDirectory() as name:
        slots = matrix(trial.model_copy(update={"prompts": {probe.id: probe}}))
        (results := Path(name, "results")).mkdir()
        batch = Batch.create(results, trial, slots, simulated=True)
        try:
            with RunSession(batch, observer) as session:
                idle, trials = idle_variants(session, trial.variants, trial.prompts), try_solutions(session)
                session.work(run_jobs(session, slots, lambda _: []), progress := Progress("", len(slots)), pace)
                if progress.failed:
                    raise Stopped(session.pool.last_failure)
        except Interrupted:
            raise
        except Stopped as stop:
            raise InputError(f"a rehearsal of the experiment failed: {stop.cause}") from None
        return list(_loads(batch)), idle, trials


def _is_built_in(kind: str, name: str, variant: Variant, runs: Iterable[Run]) -> bool:
    """Whether a skill or subagent is Claude Code's own: every run has it, and no file brought it."""
    is_everywhere = all(name in dict(run.loaded)[kind] for run in runs)
    return is_everywhere and kind in ("skills", "subagents") and name not in variant.own_names


def _loads(batch: Batch) -> Iterator[VariantPlan]:
    runs, text = {one.variant: one for one in batch.runs()}, batch.experiment.contents.text
    for variant in batch.experiment.variants.values():
        loaded, tokens = runs[variant.name].loaded, runs[variant.name].tokens
        texts = {key: getattr(variant, key) for key in SYSTEM_PROMPTS if getattr(variant, key)}
        texts |= {path: body(text(file)) for path, file in loaded.instructions.items()}
        others = {
            kind: [one for one in names if not _is_built_in(kind, one, variant, runs.values())]
            for kind, names in loaded
            if kind != "instructions"
        }
        yield VariantPlan(
            name=variant.name,
            model=variant.agent.model,
            runs=0,
            reused=0,
            files={path: estimated_tokens(one) for path, one in texts.items()},
            others={kind: names for kind, names in others.items() if names},
            is_verified=runs[variant.name].is_verified,
            request_tokens=tokens.sent,
        )
