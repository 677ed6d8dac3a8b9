"""Free trials of the workspaces, before anything is spent: does each variant change them, and can each task be done?"""

from collections.abc import Callable, Collection, Iterator
from dataclasses import dataclass
from functools import partial
from typing import Any, Literal

from bench.agents.protocol import AgentError
from bench.content.files import fingerprint
from bench.experiment.model import Experiment, Variant
from bench.running.job import Job, JobResult
from bench.running.session import RunSession
from bench.running.workspace.prepare import WorkspaceHash
from bench.running.workspace.stored_changes import WorkspaceChanges
from bench.text import count, excerpt, listing

Verdict = Literal["sound", "passes already", "still fails", "doesn't apply"]


@dataclass(frozen=True)
class NoOpVariant:
    """A variant whose changes to the workspace come to nothing, on some prompts or on all."""

    text: str
    is_total: bool  # nothing at all sets it apart


@dataclass(frozen=True)
class SolutionCheck:
    """Whether a task's checks fail before its reference solution, and pass after it."""

    prompt: str
    variant: str
    verdict: Verdict
    detail: str = ""


def idle_variants(session: RunSession, names: Collection[str], prompts: Collection[str]) -> list[NoOpVariant]:
    """Set each of `names` against the baseline and those before it, on these prompts. No other is prepared."""
    experiment = session.experiment
    variants = [experiment.variants[name] for name in dict.fromkeys([experiment.scoring.baseline, *names])]
    if experiment.ablation or len({variant.workspace_fingerprint for variant in variants}) < 2:
        return []
    starts = {name: fingerprint(one.start, one.setup) for name, one in experiment.prompts.items()}
    if any(one.setup or one.patches for one in experiment.variants.values()):  # otherwise nothing has to be prepared
        surveyed = {starts[name] for name in prompts}
        starts = {name: start for name, start in starts.items() if start in surveyed}
    layouts: dict[tuple[str, str], WorkspaceHash] = {}

    async def survey(variant: Variant, prompt: str, attempt_id: str) -> JobResult:
        layout = await session.executor.layout(variant.name, prompt)
        return JobResult(partial(layouts.__setitem__, (variant.workspace_fingerprint, starts[prompt]), layout))

    cases = {
        (variant.workspace_fingerprint, start): (variant, prompt)
        for variant in reversed(variants)
        for prompt, start in starts.items()
    }
    jobs = [
        Job("check", f"{v.name} {prompt}", partial(survey, v, prompt), v.name, prompt) for v, prompt in cases.values()
    ]
    session.run_local_jobs(jobs, "workspaces" if any(one.setup or one.patches for one in variants) else "")

    def layout(variant: Variant, prompt: str) -> WorkspaceHash:
        return layouts[variant.workspace_fingerprint, starts[prompt]]

    found = (next(_idle(one, variants[:place], experiment, starts, layout), None) for place, one in enumerate(variants))
    return list(filter(None, found))


def _idle(
    variant: Variant,
    earlier: list[Variant],
    experiment: Experiment,
    prompts: Collection[str],
    layout: Callable[[Variant, str], WorkspaceHash],
) -> Iterator[NoOpVariant]:
    """The gravest finding comes first."""
    others = [other for other in earlier if other.workspace_fingerprint != variant.workspace_fingerprint]
    same = {other.name: [p for p in prompts if layout(variant, p).whole == layout(other, p).whole] for other in others}
    untouched: dict[str, Any] = {"workspace": {}, "patches": [], "setup": None, "project_config": True}
    bare = {one.name: one.changed(**untouched).fingerprint for one in (variant, *others)}
    for other in (name for name, some in same.items() if len(some) == len(experiment.prompts)):
        if bare[other] == bare[variant.name]:
            yield NoOpVariant(
                f"{variant.name} changes nothing: once prepared, it is the same as {other}.", is_total=True
            )
    if (baseline := experiment.scoring.baseline) not in same:
        return
    if unchanged := same[baseline]:
        which = f"{len(unchanged):,} of {count(len(prompts), 'prompt')} ({listing(unchanged, 3)})"
        yield NoOpVariant(f"{variant.name} leaves the workspace as {baseline} has it on {which}.", is_total=False)
    if all(layout(variant, prompt).project == layout(earlier[0], prompt).project for prompt in prompts):
        yield NoOpVariant(
            f"{variant.name} changes only installed or git-ignored files against {baseline}.", is_total=False
        )


def try_solutions(session: RunSession) -> list[SolutionCheck]:
    """Under every variant, since one that breaks the tests would look like one that confuses the agent."""
    experiment, alike = session.experiment, dict[str, list[str]]()
    for name, variant in experiment.variants.items():  # instruction files can't change what a test finds
        files = {
            path: file for path, file in variant.workspace.items() if f"workspace/{path}" not in variant.instructions
        }
        workspace_fingerprint = variant.changed(workspace=files, project_drops=[]).workspace_fingerprint
        alike.setdefault(fingerprint(workspace_fingerprint, repr(variant.agent.sandbox), variant.env), []).append(name)
    trials: list[SolutionCheck] = []

    async def attempt(names: list[str], prompt: str, attempt_id: str) -> JobResult:
        verdict, detail = await _try(session, names[0], prompt)
        return JobResult(partial(trials.extend, [SolutionCheck(prompt, name, verdict, detail) for name in names]))

    jobs = [
        Job("check", f"{names[0]} {name}", partial(attempt, names, name), names[0], name)
        for name, prompt in experiment.prompts.items()
        if prompt.solution
        for names in alike.values()
    ]
    session.run_local_jobs(jobs, "solutions")
    return sorted(trials, key=lambda trial: (trial.prompt, trial.variant))


async def _try(session: RunSession, variant: str, prompt: str) -> tuple[Verdict, str]:
    executor = session.executor
    checks = [check for check in session.experiment.scoring.checks.get(prompt, ()) if check.needs_workspace]
    if all(outcome.succeeded for outcome in await executor.check(variant, prompt, WorkspaceChanges(), checks)):
        return "passes already", ""
    try:
        solved = await executor.solve(variant, prompt)
    except AgentError as fault:
        if fault.kind != "set_up":
            raise
        return "doesn't apply", str(fault)
    for check, outcome in zip(checks, await executor.check(variant, prompt, solved, checks), strict=True):
        if outcome.missing and not outcome.program:
            return "doesn't apply", outcome.missing
        if not outcome.succeeded:
            said = outcome.missing or " ".join(outcome.output.split())[-200:]
            return "still fails", f"{excerpt(check.description, 80)}: {said}"
    return "sound", ""
