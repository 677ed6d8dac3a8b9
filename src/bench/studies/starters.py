"""The demo and the starter suites, and writing a new experiment's files."""

import os
import re
import site
import tempfile
from collections.abc import Iterator, Mapping
from contextlib import ExitStack, contextmanager
from pathlib import Path

from bench.errors import InputError
from bench.experiment.files import LITTER, read_text
from bench.experiment.model import Experiment
from bench.running.job import Observer
from bench.store.batch import Batch
from bench.studies.inputs import load
from bench.studies.judge import judge
from bench.studies.run import run
from bench.words import suggestion

BUNDLED = Path(__file__).parent.with_name("bundled")
STYLE_ABLATION = (BUNDLED / "experiments/style-ablation").resolve()


def rehearse_demo(observer: Observer) -> Batch:
    with _as_a_stranger():
        return judge(run(STYLE_ABLATION, new=True, rehearse=True, observer=observer), observer=observer)


@contextmanager
def _as_a_stranger() -> Iterator[None]:
    """With an empty home folder, and none of the user's Claude variables."""
    before = dict(os.environ)
    with tempfile.TemporaryDirectory() as home:
        for name in (name for name in before if name.startswith(("ANTHROPIC_", "CLAUDE"))):
            del os.environ[name]
        os.environ.update(PYTHONUSERBASE=site.getuserbase(), HOME=home)
        try:
            yield
        finally:
            os.environ.clear()
            os.environ.update(before)


def suites() -> list[str]:
    return sorted(file.parent.name for file in BUNDLED.glob("experiments/*/experiment.yaml"))


def copy_suite(name: str, folder: Path) -> Path:
    if name not in suites():
        raise InputError(f"--suite: there is no {name!r}. {suggestion(name, suites())}")
    source = BUNDLED / "experiments" / name
    paths = (
        path
        for path in sorted(source.rglob("*"))
        if path.is_file() and LITTER.isdisjoint(path.relative_to(source).parts)
    )
    files = {path.relative_to(source).as_posix(): read_text(path) for path in paths}
    for shared in re.findall(r"\.\./\.\./(setpoints/\S+)", files["experiment.yaml"]):
        files |= {
            shared: read_text(BUNDLED / shared),
            "experiment.yaml": files["experiment.yaml"].replace("../../", ""),
        }
    write_experiment(folder, files)
    return folder / "experiment.yaml"


def write_experiment(folder: Path, files: Mapping[str, str]) -> Experiment:
    """All or nothing: it replaces no file, and leaves none unless the experiment loads."""
    if folder.is_file():
        raise InputError(f"{folder} is a file. Name a folder.")
    if taken := next((folder / name for name in reversed(list(files)) if os.path.lexists(folder / name)), None):
        raise InputError(f"{taken} exists, and is left as it is. Name another folder.")
    with ExitStack() as undo:
        for name, text in files.items():
            for parent in (parent for parent in reversed((folder / name).parents) if not parent.exists()):
                parent.mkdir()
                undo.callback(parent.rmdir)
            undo.callback((folder / name).unlink, missing_ok=True)
            (folder / name).write_bytes(text.encode(errors="replace"))
        experiment = load(folder / "experiment.yaml")
        undo.pop_all()
    return experiment
