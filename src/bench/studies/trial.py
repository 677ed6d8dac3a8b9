"""Trying an experiment out in a batch that is thrown away: its workspaces, its solutions, and what loads."""

import tempfile
from collections.abc import Iterable, Iterator
from pathlib import Path

from bench.analysis.outlook import VariantPlan
from bench.errors import InputError, Interrupted, Stopped
from bench.experiment.markdown import body, estimated_tokens
from bench.experiment.model import Experiment, Prompt, Variant
from bench.experiment.plan import plan
from bench.experiment.rulebook import SYSTEM_PROMPTS
from bench.running.job import Observer, Progress
from bench.running.runs import run_jobs
from bench.running.site import HERE
from bench.running.sitting import Sitting
from bench.running.survey import Idle, Trial, idle_variants, try_solutions
from bench.store.batch import Batch
from bench.store.records import Run
from bench.studies import briefing

PROBE = "Hello."


def try_out(experiment: Experiment, observer: Observer) -> tuple[list[VariantPlan], list[Idle], list[Trial]]:
    """Each variant is rehearsed once, in private, on the first prompt's workspace."""
    first = next(iter(experiment.prompts.values()))
    probe = Prompt(**dict(first) | {"turns": [PROBE]})
    pacing = experiment.pacing.model_copy(update={"budget_usd": None})
    plain = {"samples": 1, "isolation": "private", "stopping": "fixed", "ablation": None, "pacing": pacing}
    trial = experiment.model_copy(update=plain | {"prompts": experiment.prompts | {probe.id: probe}})
    briefing.brief(trial, 0, HERE, observer)
    agents = [variant.agent for variant in trial.variants.values()]
    pace = briefing.announce_access(agents, None, HERE, Observer(), simulated=True)
    with tempfile.TemporaryDirectory() as name:
        slots = plan(trial.model_copy(update={"prompts": {probe.id: probe}}))
        (results := Path(name, "results")).mkdir()
        batch = Batch.create(results, trial, slots, simulated=True)
        try:
            with Sitting(batch, observer) as sitting:
                idle, trials = idle_variants(sitting, trial.variants, trial.prompts), try_solutions(sitting)
                sitting.work(run_jobs(sitting, slots, lambda _: []), progress := Progress("", len(slots)), pace)
                if progress.failed:
                    raise Stopped(sitting.pool.last_failure)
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
