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

from bench.experiment.document import Place
from bench.experiment.files import fingerprint, read_text
from bench.experiment.model import HarborTask
from bench.experiment.sources import Sources
from bench.words import short_path, slug

CANARY = re.compile(r"\A(?:\s*(?:<!--.*canary.*-->|#.*canary.*)\n)+\s*", re.IGNORECASE)  # Harbor never shows it


def entries_in(folder: Path, place: Place) -> Iterator[tuple[dict[str, Any], Place]]:
    tasks = [folder] if (folder / "task.toml").is_file() else sorted(f.parent for f in folder.glob("*/task.toml"))
    if not tasks:
        raise place.error(f"{short_path(folder)} holds no Harbor task. Name a task's or a dataset's folder, or a file.")
    for task in tasks:
        with place.blamed():
            config = _config(task)
        facts = {key: value for key, value in config.get("metadata", {}).items() if key in ("difficulty", "category")}
        yield {"id": task.name, "task": str(task), "metadata": facts}, place


def instructions_of(task: Path) -> list[str]:
    folders = [task / "steps" / step["name"] for step in _config(task).get("steps", ())] or [task]
    return [CANARY.sub("", read_text(folder / "instruction.md")) for folder in folders]


def read_task(task: Path, sources: Sources) -> HarborTask:
    workdir = _config(task).get("environment", {}).get("workdir") or _workdir(task / "environment/Dockerfile")
    return HarborTask(name=task.name, files=sources.contents.add_folder(task), workdir=workdir)


def downloaded(dataset: str, registry: Path | None, command: Sequence[str], place: Place) -> Path:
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


def _config(task: Path) -> dict[str, Any]:
    try:
        return tomllib.loads(read_text(task / "task.toml"))
    except tomllib.TOMLDecodeError as error:
        raise ValueError(f"{short_path(task / 'task.toml')} isn't valid TOML ({error}). Correct it.") from None


def _workdir(dockerfile: Path) -> str | None:
    """That of the last stage. None if it depends on the base image or a variable."""
    folder = ""
    steps = re.findall(r"(?im)^\s*(FROM|WORKDIR)\s+(.*\S)", read_text(dockerfile)) if dockerfile.is_file() else ()
    for word, value in steps:
        folder = posixpath.join(folder, value.strip("\"'")) if word.upper() == "WORKDIR" else ""
    return posixpath.normpath(folder) if folder.startswith("/") and "$" not in folder else None
