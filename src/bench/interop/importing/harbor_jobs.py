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
    """The path itself, or the folders in it. A job's trials each have their settings and a log."""
    folders = (path, *sorted(path.iterdir())) if path.is_dir() else ()
    return [folder for folder in folders if (folder / "config.json").is_file() and any(folder.glob("*/trial.log"))]


def convert_jobs(jobs: Sequence[Path], name: str) -> Jobs:
    variants: dict[str, Any] = {}
    started: dict[tuple[str, str], list[tuple[str, Path]]] = defaultdict(list)
    checksums: dict[str, set[str]] = defaultdict(set)
    inputs: dict[str, list[str]] = {}
    notes, names = [], Counter(job.name for job in jobs)
    for job in jobs:
        folders, by_agent = sorted(log.parent for log in job.glob("*/trial.log")), defaultdict(list)
        for trial in filter(None, map(_read, folders)):
            result, agent = trial.result, trial.result.agent_info
            by_agent[agent.name, agent.model_info and agent.model_info.name].append(
                (result.task_name, str(result.started_at), trial.folder)
            )
            checksums[result.task_name].add(result.task_checksum)
            inputs[result.task_name] = inputs.get(result.task_name) or _instructions(trial)
        if unread := len(folders) - sum(map(len, by_agent.values())):
            notes.append(f"{short_path(job)}: left out {count(unread, 'trial')} with no readable result.json.")
        for (agent_name, model), trials in by_agent.items():
            variant = job.name if names[job.name] == 1 else short_path(job)
            variant += f"+{agent_name}+{model}" * (len(by_agent) > 1)
            settings = {"harbor_agent": agent_name, "job": str(job)} | ({"model": model} if model else {})
            variants[variant] = {"agent": settings}
            for task, when, folder in trials:
                started[variant, task].append((when, folder))
    if changed := [task for task, some in checksums.items() if len(some) > 1]:
        notes.append(f"Left out {count(len(changed), 'task')} whose files differ between the jobs: {listing(changed)}.")
    if not (tasks := sorted(inputs.keys() - changed)):
        raise InputError(f"these jobs have no finished trial to compare. {' '.join(notes)}".strip())
    trials_of = {key: [folder for _, folder in sorted(some)] for key, some in started.items() if key[1] in tasks}
    if partial := [task for task in tasks if any((variant, task) not in trials_of for variant in variants)]:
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
