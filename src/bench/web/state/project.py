"""The project folder, and the experiments in it."""

import os
import re
from contextlib import suppress
from itertools import islice
from pathlib import Path

from bench.content.files import MB
from bench.errors import InputError

NOT_SEARCHED = {"results", "reports", "node_modules", "__pycache__", "site-packages"}
DEEPEST, MAX_FOLDERS = 4, 3000
KEYS = re.compile(rb"""(?m)(?:^(?:\xef\xbb\xbf)?|["'])(variants|factors|prompts)["']? *:""")


def inside_project(name: str) -> Path:
    project = Path.cwd().resolve()
    if "\0" in name or not (path := Path(os.path.realpath(project / name))).is_relative_to(project):
        raise InputError(f"{name} lies outside the project folder. Name something inside it.")
    return path


def is_experiment(path: Path) -> bool:
    """By its looks, so that one with a mistake in it can still be opened."""
    if path.suffix.lower() in (".yaml", ".yml", ".json") and path.is_file():
        with suppress(OSError), path.open("rb") as file:
            keys = set(KEYS.findall(file.read(MB)))
            return path.stem == "experiment" or (b"prompts" in keys and len(keys) > 1)
    return False


def experiment_files() -> list[str]:
    """As paths from the project folder."""
    found = []
    for parent, folders, names in islice(os.walk(Path()), MAX_FOLDERS):
        is_deep = len(Path(parent).parts) >= DEEPEST
        folders[:] = sorted(one for one in folders if not is_deep and one[0] != "." and one not in NOT_SEARCHED)
        paths = (Path(parent, name) for name in names if name.lower().endswith((".yaml", ".yml", ".json")))
        found += [str(path) for path in paths if not path.is_symlink() and is_experiment(path)]
    return sorted(found)
