"""The project folder, and the experiments in it."""

import os
import re
from contextlib import suppress
from itertools import islice
from pathlib import Path

from bench.content.files import MB
from bench.errors import InputError

NOT_SEARCHED = {"results", "reports", "node_modules", "__pycache__", "site-packages"}
MAX_DEPTH = 4
MAX_FOLDERS = 3000
KEYS = re.compile(rb"""(?m)(?:^(?:\xef\xbb\xbf)?|["'])(variants|factors|prompts)["']? *:""")


def inside_project(name: str) -> Path:
    """Resolve a path, and refuse one that leaves the project folder."""
    project = Path.cwd().resolve()
    if "\0" not in name:
        path = Path(os.path.realpath(project / name))
        if path.is_relative_to(project):
            return path
    raise InputError(f"{name} lies outside the project folder. Name something inside it.")


def is_experiment(path: Path) -> bool:
    """Guess from its name and keys, without loading it, so that one with a mistake can still be opened."""
    if path.suffix.lower() in (".yaml", ".yml", ".json") and path.is_file():
        with suppress(OSError), path.open("rb") as file:
            keys = set(KEYS.findall(file.read(MB)))
            return path.stem == "experiment" or (b"prompts" in keys and len(keys) > 1)
    return False


def experiment_files() -> list[str]:
    """List the experiments' files, as paths from the project folder."""
    files = []
    for parent, folders, names in islice(os.walk(Path()), MAX_FOLDERS):
        if len(Path(parent).parts) >= MAX_DEPTH:
            folders.clear()
        folders[:] = sorted(name for name in folders if not name.startswith(".") and name not in NOT_SEARCHED)
        paths = (Path(parent, name) for name in names if name.lower().endswith((".yaml", ".yml", ".json")))
        files += [str(path) for path in paths if not path.is_symlink() and is_experiment(path)]
    return sorted(files)
