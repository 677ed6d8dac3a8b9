"""Which commit a project was at when a prompt was typed."""

import re
from bisect import bisect_right
from contextlib import suppress
from functools import cache
from pathlib import Path

from bench.experiment.files import is_too_large
from bench.experiment.git import Repository, git, repository_root

Timeline = list[tuple[int, str]]  # oldest first: from when, which commit


class Commits:
    def __init__(self) -> None:
        self._timelines, self._is_usable = cache(_timelines), cache(_is_usable)

    def at(self, project: str, branch: str | None, moment: float) -> str | None:
        for timeline in self._timelines(project, branch):
            if index := bisect_right(timeline, moment, key=lambda entry: entry[0]):
                return commit if self._is_usable(project, commit := timeline[index - 1][1]) else None
        return None


def _timelines(project: str, branch: str | None) -> list[Timeline]:
    """Best first. A reflog says what was really checked out, but expires; commit dates only say what existed."""
    if not (folder := Path(project)).is_absolute() or not folder.is_dir():
        return []
    references = [f"refs/heads/{branch}", f"refs/remotes/origin/{branch}"] if branch else []
    found = []
    for reference in (*references, "HEAD"):
        for options in (("-g", "--date=unix", "--format=%gd %H"), ("--first-parent", "--format=%ct %H")):
            with suppress(ValueError, OSError):
                listed = git(folder, "log", "--no-show-signature", *options, reference, "--")
                entries = [(int(time), commit) for time, commit in re.findall(r"(\d+)\}? (\w+)$", listed, re.MULTILINE)]
                entries.reverse()  # so that of two within one second, the newer stays last
                found.append(sorted(entries, key=lambda entry: entry[0]))
    return found


def _is_usable(project: str, commit: str) -> bool:
    """Whether `bench run` would take it as a workspace."""
    try:
        files = Repository(repository_root(folder := Path(project).resolve())).files(commit, folder)
    except ValueError:
        return False
    return bool(files) and not is_too_large(len(files), sum(entry.size for entry in files.values()))
