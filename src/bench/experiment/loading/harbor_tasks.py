"""Harbor's tasks as prompts. A task is a folder with a task.toml, and a dataset a folder of those."""

import os
import posixpath
import re
import shutil
import subprocess
import tempfile
import tomllib
from collections.abc import Iterator, Sequence
from pathlib import Path
from typing import Any

from pydantic import BaseModel

from bench.content.files import fingerprint, read_text
from bench.content.yaml_reader import SourceLocation, validate
from bench.experiment.loading.sources import Sources
from bench.experiment.model import HarborTask
from bench.experiment.secrets.placeholders import VARIABLE
from bench.text import short_path, slug

CANARY = re.compile(r"\A(?:\s*(?:<!--.*canary.*-->[ \t]*|#.*canary.*)\n)+\s*", re.IGNORECASE)  # Harbor never shows it


class Phase(BaseModel):
    workdir: str | None = None
    user: str | int | None = None
    env: dict[str, str] = {}


class TaskStep(BaseModel):
    name: str
    agent: Phase = Phase()
    verifier: Phase = Phase()


class TaskConfig(BaseModel):
    """The parts of task.toml that bench reads."""

    metadata: dict[str, Any] = {}
    environment: Phase = Phase()
    agent: Phase = Phase()
    verifier: Phase = Phase()
    steps: list[TaskStep] = []


def entries_in(folder: Path, location: SourceLocation) -> Iterator[tuple[dict[str, Any], SourceLocation]]:
    is_task = (folder / "task.toml").is_file()
    tasks = [folder] if is_task else sorted(file.parent for file in folder.glob("*/task.toml"))
    if not tasks:
        raise location.error(
            f"{short_path(folder)} holds no Harbor task. Name a task's or a dataset's folder, or a file."
        )
    for task in tasks:
        metadata = {key: value for key, value in _config(task).metadata.items() if key in ("difficulty", "category")}
        yield {"id": task.name, "task": str(task), "metadata": metadata}, location


def instructions_of(task: Path) -> list[str]:
    folders = [task / "steps" / step.name for step in _config(task).steps] or [task]
    return [CANARY.sub("", read_text(folder / "instruction.md")) for folder in folders]


def read_task(task: Path, sources: Sources) -> HarborTask:
    config = _config(task)
    stage = _last_stage(task / "environment/Dockerfile")
    users = [config.agent.user or dict(stage).get("USER"), *(step.agent.user for step in config.steps)]
    values = [value for phase in (config.environment, config.verifier) for value in phase.env.values()]
    return HarborTask(
        name=task.name,
        files=sources.contents.add_folder(task),
        workdir=config.environment.workdir or _workdir(stage),
        is_root=all(str(user).partition(":")[0] in ("None", "root", "0") for user in users),
        variables=sorted(set(VARIABLE.findall(" ".join(values)))),
    )


def downloaded(dataset: str, registry: Path | None, command: Sequence[str], location: SourceLocation) -> Path:
    """Return a data set's folder in the user's cache, and download it first if it isn't there."""
    cache = Path(os.environ.get("XDG_CACHE_HOME") or Path.home() / ".cache", "bench/harbor")
    folder = cache / f"{slug(dataset)}-{fingerprint(dataset, str(registry))[:8]}"
    if folder.is_dir():
        return folder
    command = command or ["harbor"]
    if not shutil.which(command[0]):
        raise location.error(f"there is no program {command[0]!r} to download it. Install Harbor.")
    cache.mkdir(parents=True, exist_ok=True)
    with tempfile.TemporaryDirectory(dir=cache) as partial:
        options = [f"--output-dir={partial}/all"]
        if registry:
            options.append(f"--registry-path={registry}")
        done = subprocess.run(
            [*command, "download", *options, "--", dataset],
            env={"HARBOR_TELEMETRY": "0"} | dict(os.environ),
            stdin=subprocess.DEVNULL,
            capture_output=True,
            text=True,
        )
        task_file = min(Path(partial).rglob("task.toml"), key=_depth, default=None)
        if done.returncode or task_file is None:
            last_line = (done.stdout + done.stderr).strip().rpartition("\n")[2]
            raise location.error(f"Harbor couldn't download {dataset}: {last_line} Check its name and version.")
        task_file.parents[1].rename(folder)
    return folder


def _depth(path: Path) -> int:
    return len(path.parts)


def _config(task: Path) -> TaskConfig:
    location = SourceLocation(task / "task.toml")
    try:
        return validate(TaskConfig, tomllib.loads(read_text(location.file)), location)
    except tomllib.TOMLDecodeError as error:
        raise location.error(f"not valid TOML ({error}). Correct it.") from None


def _last_stage(dockerfile: Path) -> list[tuple[str, str]]:
    """List the WORKDIR and USER instructions of a Dockerfile's last stage."""
    text = re.split(r"(?im)^\s*FROM\s", read_text(dockerfile))[-1] if dockerfile.is_file() else ""
    return [(word.upper(), value.strip("\"'")) for word, value in re.findall(r"(?im)^\s*(WORKDIR|USER)\s+(.*\S)", text)]


def _workdir(stage: list[tuple[str, str]]) -> str | None:
    """Work out a stage's working folder. Returns None if it depends on the base image or a variable."""
    folder = posixpath.join("", *(value for word, value in stage if word == "WORKDIR"))
    return posixpath.normpath(folder) if folder.startswith("/") and "$" not in folder else None
