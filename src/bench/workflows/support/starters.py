"""The starter suites, and writing a new experiment's files."""

import os
import re
from collections.abc import Mapping
from contextlib import ExitStack
from pathlib import Path

from bench.content.files import LITTER, read_text
from bench.errors import InputError
from bench.experiment.model import Experiment
from bench.text import suggestion
from bench.workflows.support.inputs import load

BUNDLED = Path(__file__).parents[2] / "bundled"
STYLE_ABLATION = (BUNDLED / "experiments/style-ablation").resolve()


def suites() -> list[str]:
    return sorted(file.parent.name for file in BUNDLED.glob("experiments/*/experiment.yaml"))


def copy_suite(name: str, folder: Path) -> Path:
    if name not in suites():
        raise InputError(f"--suite: there is no {name!r}. {suggestion(name, suites())}")
    source = BUNDLED / "experiments" / name
    files = {}
    for path in sorted(source.rglob("*")):
        relative = path.relative_to(source)
        if path.is_file() and LITTER.isdisjoint(relative.parts):
            files[relative.as_posix()] = read_text(path)
    for shared in re.findall(r"\.\./\.\./(setpoints/\S+)", files["experiment.yaml"]):
        files[shared] = read_text(BUNDLED / shared)
        files["experiment.yaml"] = files["experiment.yaml"].replace("../../", "")
    write_experiment(folder, files)
    return folder / "experiment.yaml"


def write_experiment(folder: Path, files: Mapping[str, str]) -> Experiment:
    """Write an experiment's files and load it. No file is replaced, and none is left unless the experiment loads."""
    if folder.is_file():
        raise InputError(f"{folder} is a file. Name a folder.")
    for name in reversed(list(files)):
        if os.path.lexists(folder / name):
            raise InputError(f"{folder / name} exists, and is left as it is. Name another folder.")
    with ExitStack() as undo:
        for name, text in files.items():
            path = folder / name
            for parent in reversed(path.parents):
                if not parent.exists():
                    parent.mkdir()
                    undo.callback(parent.rmdir)
            undo.callback(path.unlink, missing_ok=True)
            path.write_bytes(text.encode(errors="replace"))
        experiment = load(folder / "experiment.yaml")
        undo.pop_all()
    return experiment
