"""Batches that were continued from this folder, but lie in another's `results`. Commands here should see them too."""

import os
from contextlib import suppress
from pathlib import Path

from bench.content.files import ELSEWHERE


def remember(results: Path, folder: Path) -> None:
    if folder not in remembered(results):
        with suppress(OSError):  # this folder may be read-only
            results.mkdir(exist_ok=True)
            with (results / ELSEWHERE).open("a", encoding="utf-8") as file:
                file.write(os.path.relpath(folder, results.parent) + "\n")


def remembered(results: Path) -> list[Path]:
    try:
        lines = (results / ELSEWHERE).read_text(encoding="utf-8").splitlines()
    except (OSError, ValueError):
        return []
    folders = (Path(os.path.normpath(results.parent / line)) for line in dict.fromkeys(lines))
    return [folder for folder in folders if os.path.isfile(folder / "batch.json")]  # noqa: PTH113  (never raises)
