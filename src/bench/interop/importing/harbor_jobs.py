"""Harbor's finished jobs, one for each variant, as an experiment and its trials."""

from collections import Counter, defaultdict
from collections.abc import Sequence
from dataclasses import dataclass
from pathlib import Path
from typing import Any

from bench.agents.harbor.trial import HarborTrial
from bench.content.yaml_writer import as_yaml
from bench.errors import InputError
from bench.experiment.loading.harbor_tasks import instructions_of
from bench.text import count, listing, short_path, slug


@dataclass
class Jobs:
    files: dict[str, str]
    trials: dict[tuple[str, str], list[Path]]  # by variant and prompt, in the order in which they began
    notes: list[str]


def jobs_in(path: Path) -> list[Path]:
    """Find Harbor's jobs: the path itself, or the folders in it. A job has settings, and trials with a log."""
    folders = (path, *sorted(path.iterdir())) if path.is_dir() else ()
    return [folder for folder in folders if (folder / "config.json").is_file() and any(folder.glob("*/trial.log"))]


def convert_jobs(jobs: Sequence[Path], name: str) -> Jobs:
    variants: dict[str, Any] = {}
    started: dict[tuple[str, str], list[tuple[str, Path]]] = defaultdict(list)
    checksums: dict[str, set[str]] = defaultdict(set)
    inputs: dict[str, list[str]] = {}
    notes = []
    names = Counter(job.name for job in jobs)
    for job in jobs:
        folders = sorted(log.parent for log in job.glob("*/trial.log"))
        by_agent = defaultdict(list)
        for trial in filter(None, map(_read, folders)):
            result = trial.result
            agent = result.agent_info
            model = agent.model_info.name if agent.model_info else None
            by_agent[agent.name, model].append((result.task_name, str(result.started_at), trial.folder))
            checksums[result.task_name].add(result.task_checksum)
            inputs[result.task_name] = inputs.get(result.task_name) or _instructions(trial)
        unread = len(folders) - sum(map(len, by_agent.values()))
        if unread:
            notes.append(f"{short_path(job)}: left out {count(unread, 'trial')} with no readable result.json.")
        for (agent_name, model), trials in by_agent.items():
            variant = job.name if names[job.name] == 1 else short_path(job)
            if len(by_agent) > 1:
                variant += f"+{agent_name}+{model}"
            settings = {"harbor_agent": agent_name, "job": str(job)}
            if model:
                settings["model"] = model
            variants[variant] = {"agent": settings}
            for task, when, folder in trials:
                started[variant, task].append((when, folder))
    changed = [task for task, versions in checksums.items() if len(versions) > 1]
    if changed:
        notes.append(f"Left out {count(len(changed), 'task')} whose files differ between the jobs: {listing(changed)}.")
    tasks = sorted(inputs.keys() - changed)
    if not tasks:
        raise InputError(f"these jobs have no finished trial to compare. {' '.join(notes)}".strip())
    trials_of = {}
    for (variant, task), starts in started.items():
        if task not in changed:
            trials_of[variant, task] = [folder for _, folder in sorted(starts)]
    partial = [task for task in tasks if any((variant, task) not in trials_of for variant in variants)]
    if partial:
        notes.append(f"Not every job has {listing(partial)}. A task counts only where both sides have it.")
    if len(variants) < 2:
        notes.append("There is one job. Import it with another to compare them.")
    experiment = {
        "name": slug(name),
        "agent": {"kind": "harbor"},
        "samples": max(map(len, trials_of.values())),
        "variants": variants,
        "prompts": "prompts.yaml",
        "primary": "reward",
    }
    prompts = [{"id": task, "input": inputs[task] or f"(Harbor's task {task})"} for task in tasks]
    return Jobs({"prompts.yaml": as_yaml(prompts), "experiment.yaml": as_yaml(experiment)}, trials_of, notes)


def _read(folder: Path) -> HarborTrial | None:
    try:
        return HarborTrial(folder)
    except (InputError, ValueError):
        return None


def _instructions(trial: HarborTrial) -> list[str]:
    try:
        return instructions_of(Path(trial.result.config["task"]["path"]))
    except (InputError, ValueError, LookupError, TypeError):  # the task isn't on this machine
        return trial.instructions
