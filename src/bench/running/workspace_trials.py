"""Free trials of the workspaces, before anything is spent: does each variant change them, and can each task be done?"""

from collections.abc import Collection
from dataclasses import dataclass
from functools import partial
from typing import Literal

from bench.agents.protocol import AgentError
from bench.content.files import fingerprint
from bench.experiment.model import Experiment, Variant
from bench.running.job import Job, JobResult
from bench.running.session import RunSession
from bench.running.workspace.prepared import WorkspaceHash
from bench.running.workspace.stored_changes import WorkspaceChanges
from bench.text import count, excerpt, listing

Verdict = Literal["sound", "passes already", "still fails", "doesn't apply"]
Hashes = dict[str, dict[str, WorkspaceHash]]  # by a variant's workspace fingerprint, then by prompt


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


def no_op_variants(session: RunSession, names: Collection[str], prompts: Collection[str]) -> list[NoOpVariant]:
    """Find those of `names` that leave the workspace as the baseline or an earlier variant has it."""
    experiment = session.experiment
    variants = [experiment.variants[name] for name in dict.fromkeys([experiment.scoring.baseline, *names])]
    if experiment.ablation or len({variant.workspace_fingerprint for variant in variants}) < 2:
        return []
    hashes = _hash_workspaces(session, variants, prompts)
    no_ops = []
    for index, variant in enumerate(variants):
        no_op = _find_no_op(experiment, variant, variants[:index], hashes)
        if no_op:
            no_ops.append(no_op)
    return no_ops


def _hash_workspaces(session: RunSession, variants: list[Variant], prompts: Collection[str]) -> Hashes:
    """Fingerprint the variants' workspaces. If they must be prepared for that, only those of `prompts` are."""
    experiment = session.experiment
    starts = {name: fingerprint(prompt.start, prompt.commands) for name, prompt in experiment.prompts.items()}
    if _need_preparing(experiment.variants.values()):
        wanted = {starts[name] for name in prompts}
        starts = {name: start for name, start in starts.items() if start in wanted}
    by_start: Hashes = {variant.workspace_fingerprint: {} for variant in variants}

    async def attempt(variant: Variant, prompt: str, attempt_id: str) -> JobResult:
        workspace_hash = await session.executor.hash_workspace(variant.name, prompt)
        return JobResult(partial(by_start[variant.workspace_fingerprint].update, {starts[prompt]: workspace_hash}))

    jobs = {}  # one for each distinct workspace
    for variant in reversed(variants):
        for prompt, start in starts.items():
            job = Job("check", f"{variant.name} {prompt}", partial(attempt, variant, prompt), variant.name, prompt)
            jobs[variant.workspace_fingerprint, start] = job
    session.run_local_jobs(list(jobs.values()), "workspaces" if _need_preparing(variants) else "")

    by_prompt = {}
    for workspace, hashes in by_start.items():
        by_prompt[workspace] = {prompt: hashes[start] for prompt, start in starts.items()}
    return by_prompt


def _need_preparing(variants: Collection[Variant]) -> bool:
    return any(variant.setup or variant.patches for variant in variants)


def _find_no_op(experiment: Experiment, variant: Variant, earlier: list[Variant], hashes: Hashes) -> NoOpVariant | None:
    """Compare a variant's workspaces with those of earlier variants, and return the most serious finding."""
    own = hashes[variant.workspace_fingerprint]
    unchanged: dict[str, list[str]] = {}  # by earlier variant, the prompts on which the two have the same workspace
    for other in earlier:
        if other.workspace_fingerprint == variant.workspace_fingerprint:
            continue
        theirs = hashes[other.workspace_fingerprint]
        unchanged[other.name] = [prompt for prompt in own if own[prompt].whole == theirs[prompt].whole]
        is_same_everywhere = len(unchanged[other.name]) == len(experiment.prompts)
        if is_same_everywhere and _fingerprint_without_workspace(other) == _fingerprint_without_workspace(variant):
            text = f"{variant.name} changes nothing: once prepared, it is the same as {other.name}."
            return NoOpVariant(text, is_total=True)

    baseline = experiment.scoring.baseline
    if baseline not in unchanged:
        return None
    prompts = unchanged[baseline]
    if prompts:
        which = f"{len(prompts):,} of {count(len(own), 'prompt')} ({listing(prompts, 3)})"
        return NoOpVariant(f"{variant.name} leaves the workspace as {baseline} has it on {which}.", is_total=False)
    baseline_hashes = hashes[experiment.variants[baseline].workspace_fingerprint]
    if all(own[prompt].project == baseline_hashes[prompt].project for prompt in own):
        text = f"{variant.name} changes only installed or git-ignored files against {baseline}."
        return NoOpVariant(text, is_total=False)
    return None


def _fingerprint_without_workspace(variant: Variant) -> str:
    return variant.changed(workspace={}, patches=[], setup=None, project_config=True).fingerprint


def try_solutions(session: RunSession) -> list[SolutionCheck]:
    """Run each task's checks before and after its solution, under every variant.

    Otherwise a variant that breaks the tests would look like one that confuses the agent.
    """
    trials: list[SolutionCheck] = []

    async def attempt(names: list[str], prompt: str, attempt_id: str) -> JobResult:
        verdict, detail = await _try_solution(session, names[0], prompt)
        return JobResult(partial(trials.extend, [SolutionCheck(prompt, name, verdict, detail) for name in names]))

    groups = _group_by_test_environment(session.experiment)
    tasks = [name for name, prompt in session.experiment.prompts.items() if prompt.solution]
    jobs = []
    for task in tasks:
        for names in groups:
            jobs.append(Job("check", f"{names[0]} {task}", partial(attempt, names, task), names[0], task))
    session.run_local_jobs(jobs, "solutions")
    return sorted(trials, key=lambda trial: (trial.prompt, trial.variant))


def _group_by_test_environment(experiment: Experiment) -> list[list[str]]:
    """Group the variants that a test can't tell apart. Instruction files make no difference to it."""
    groups: dict[str, list[str]] = {}
    for name, variant in experiment.variants.items():
        instructions = variant.instructions
        files = {path: file for path, file in variant.workspace.items() if f"workspace/{path}" not in instructions}
        workspace = variant.changed(workspace=files, project_drops=[]).workspace_fingerprint
        key = fingerprint(workspace, repr(variant.agent.sandbox), variant.env)
        groups.setdefault(key, []).append(name)
    return list(groups.values())


async def _try_solution(session: RunSession, variant: str, prompt: str) -> tuple[Verdict, str]:
    executor = session.executor
    checks = [check for check in session.experiment.scoring.checks.get(prompt, ()) if check.needs_workspace]
    before = await executor.check(variant, prompt, WorkspaceChanges(), checks)
    if all(outcome.succeeded for outcome in before):
        return "passes already", ""
    try:
        after = await executor.check_solution(variant, prompt, checks)
    except AgentError as error:
        if error.kind != "set_up":
            raise
        return "doesn't apply", str(error)
    for check, outcome in zip(checks, after, strict=True):
        if outcome.missing and not outcome.program:
            return "doesn't apply", outcome.missing
        if not outcome.succeeded:
            reason = outcome.missing or " ".join(outcome.output.split())[-200:]
            return "still fails", f"{excerpt(check.description, 80)}: {reason}"
    return "sound", ""
