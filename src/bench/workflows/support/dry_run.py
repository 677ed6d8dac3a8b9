"""Trying an experiment out in a batch that is thrown away: its workspaces, its solutions, and what loads."""

from collections.abc import Iterable, Iterator

from bench.errors import InputError, Interrupted, Stopped
from bench.experiment.model import Experiment, Prompt, Variant
from bench.experiment.rule_index import SYSTEM_PROMPTS
from bench.experiment.schedule import matrix
from bench.instructions.markdown import body, estimated_tokens
from bench.planning.power import VariantPlan
from bench.progress import Observer, Progress
from bench.running.executor.backend import LOCAL
from bench.running.runs import run_jobs
from bench.running.workspace_trials import NoOpVariant, SolutionCheck, no_op_variants, try_solutions
from bench.store.batch import Batch
from bench.store.records import Run
from bench.workflows.support import consent
from bench.workflows.support.scratch_batch import scratch_session

PROBE = "Hello."


def dry_run(
    experiment: Experiment, observer: Observer
) -> tuple[list[VariantPlan], list[NoOpVariant], list[SolutionCheck]]:
    """Rehearse each variant once, in private, on the first prompt's workspace.

    Returns what each variant loads, the variants that change nothing, and how each reference solution fared.
    """
    first = next(iter(experiment.prompts.values()))
    probe = Prompt(**dict(first) | {"turns": [PROBE]})
    changes = {
        "samples": 1,
        "isolation": "private",
        "stopping": "fixed",
        "ablation": None,
        "pacing": experiment.pacing.model_copy(update={"budget_usd": None}),
        "prompts": experiment.prompts | {probe.id: probe},
    }
    trial = experiment.model_copy(update=changes)
    consent.warn_and_confirm(trial, 0, LOCAL, observer)
    agents = [variant.agent for variant in trial.variants.values()]
    concurrency = consent.announce_credentials(agents, None, LOCAL, Observer(), simulated=True)
    plan = matrix(trial.model_copy(update={"prompts": {probe.id: probe}}))
    with scratch_session(trial, observer, plan, simulated=True) as session:
        try:
            no_ops = no_op_variants(session, trial.variants, trial.prompts)
            solutions = try_solutions(session)
            progress = Progress("", len(plan))
            session.work(run_jobs(session, plan, lambda _: []), progress, concurrency)
            if progress.failed:
                raise Stopped(session.pool.last_failure)
        except Interrupted:
            raise
        except Stopped as stop:
            raise InputError(f"a rehearsal of the experiment failed: {stop.cause}") from None
        return list(_what_loaded(session.batch)), no_ops, solutions


def _is_built_in(kind: str, name: str, variant: Variant, runs: Iterable[Run]) -> bool:
    """Whether a skill or subagent is Claude Code's own: every run has it, and no file brought it."""
    is_everywhere = all(name in dict(run.loaded)[kind] for run in runs)
    return is_everywhere and kind in ("skills", "subagents") and name not in variant.own_names


def _what_loaded(batch: Batch) -> Iterator[VariantPlan]:
    runs = {run.variant: run for run in batch.runs()}
    contents = batch.experiment.contents
    for variant in batch.experiment.variants.values():
        run = runs[variant.name]
        texts = {key: getattr(variant, key) for key in SYSTEM_PROMPTS if getattr(variant, key)}
        texts |= {path: body(contents.text(file)) for path, file in run.loaded.instructions.items()}
        others = {}
        for kind, names in run.loaded:
            if kind != "instructions":
                others[kind] = [name for name in names if not _is_built_in(kind, name, variant, runs.values())]
        yield VariantPlan(
            name=variant.name,
            model=variant.agent.model,
            runs=0,
            reused=0,
            files={path: estimated_tokens(text) for path, text in texts.items()},
            others={kind: names for kind, names in others.items() if names},
            is_verified=run.is_verified,
            request_tokens=run.tokens.sent,
        )
