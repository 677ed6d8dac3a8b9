"""Making an experiment's folder from other tools' files."""

from collections.abc import Sequence
from dataclasses import dataclass
from os import PathLike
from pathlib import Path

from bench.exchange.importing.convert import SUFFIXES, convert
from bench.experiment.files import locate
from bench.experiment.model import Experiment
from bench.studies.inputs import expanded_files
from bench.studies.starters import write_experiment


@dataclass(frozen=True)
class Imported:
    file: Path
    experiment: Experiment
    notes: list[str]  # what wasn't carried over as it was


def import_files(files: Sequence[PathLike[str] | str], folder: PathLike[str] | str) -> Imported:
    """From claude-test-bench's scenarios and providers, claude-eval's files and acp-harness's prompts."""
    conversion = convert(expanded_files(files, SUFFIXES), locate(str(folder), Path.cwd()))
    experiment = write_experiment(Path(folder), conversion.files)
    return Imported(Path(folder, "experiment.yaml"), experiment, conversion.notes)
