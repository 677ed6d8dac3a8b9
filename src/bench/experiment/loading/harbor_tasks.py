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


def entries_in(folder: Path, place: SourceLocation) -> Iterator[tuple[dict[str, Any], SourceLocation]]:
    tasks = [folder] if (folder / "task.toml").is_file() else sorted(f.parent for f in folder.glob("*/task.toml"))
    if not tasks:
        raise place.error(f"{short_path(folder)} holds no Harbor task. Name a task's or a dataset's folder, or a file.")
    for task in tasks:
        facts = {key: value for key, value in _config(task).metadata.items() if key in ("difficulty", "category")}
        yield {"id": task.name, "task": str(task), "metadata": facts}, place


def instructions_of(task: Path) -> list[str]:
    folders = [task / "steps" / step.name for step in _config(task).steps] or [task]
    return [CANARY.sub("", read_text(folder / "instruction.md")) for folder in folders]


def read_task(task: Path, sources: Sources) -> HarborTask:
    config, dockerfile = _config(task), task / "environment/Dockerfile"
    stage = _last_stage(dockerfile)
    users = [config.agent.user or dict(stage).get("USER"), *(step.agent.user for step in config.steps)]
    values = [value for phase in (config.environment, config.verifier) for value in phase.env.values()]
    return HarborTask(
        name=task.name,
        files=sources.contents.add_folder(task),
        workdir=config.environment.workdir or _workdir(stage),
        is_root=all(str(user).partition(":")[0] in ("None", "root", "0") for user in users),
        variables=sorted(set(VARIABLE.findall(" ".join(values)))),
    )


def downloaded(dataset: str, registry: Path | None, command: Sequence[str], place: SourceLocation) -> Path:
    """Once, into the user's cache."""
    cache = Path(os.environ.get("XDG_CACHE_HOME") or Path.home() / ".cache", "bench/harbor")
    if not (folder := cache / f"{slug(dataset)}-{fingerprint(dataset, str(registry))[:8]}").is_dir():
        if not shutil.which((command := command or ["harbor"])[0]):
            raise place.error(f"there is no program {command[0]!r} to download it. Install Harbor.")
        cache.mkdir(parents=True, exist_ok=True)
        with tempfile.TemporaryDirectory(dir=cache) as partial:
            options = [f"--output-dir={partial}/all", *([f"--registry-path={registry}"] if registry else [])]
            done = subprocess.run(
                [*command, "download", *options, "--", dataset],
                env={"HARBOR_TELEMETRY": "0"} | dict(os.environ),
                stdin=subprocess.DEVNULL,
                capture_output=True,
                text=True,
            )
            if done.returncode or not (found := min(Path(partial).rglob("task.toml"), key=_depth, default=None)):
                said = (done.stdout + done.stderr).strip().rpartition("\n")[2]
                raise place.error(f"Harbor couldn't download {dataset}: {said} Check its name and version.")
            found.parents[1].rename(folder)
    return folder


def _depth(path: Path) -> int:
    return len(path.parts)


def _config(task: Path) -> TaskConfig:
    place = SourceLocation(task / "task.toml")
    try:
        return validate(TaskConfig, tomllib.loads(read_text(place.file)), place)
    except tomllib.TOMLDecodeError as error:
        raise place.error(f"not valid TOML ({error}). Correct it.") from None


def _last_stage(dockerfile: Path) -> list[tuple[str, str]]:
    text = re.split(r"(?im)^\s*FROM\s", read_text(dockerfile))[-1] if dockerfile.is_file() else ""
    return [(word.upper(), value.strip("\"'")) for word, value in re.findall(r"(?im)^\s*(WORKDIR|USER)\s+(.*\S)", text)]


def _workdir(stage: list[tuple[str, str]]) -> str | None:
    """None if it depends on the base image or a variable."""
    folder = posixpath.join("", *(value for word, value in stage if word == "WORKDIR"))
    return posixpath.normpath(folder) if folder.startswith("/") and "$" not in folder else None
