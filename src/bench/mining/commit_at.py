"""Which commit a project was at when a prompt was typed."""

import re
from bisect import bisect_right
from contextlib import suppress
from functools import cache
from operator import itemgetter
from pathlib import Path
from typing import NamedTuple

from bench.content.files import is_too_large
from bench.content.git import Repository, git, repository_root

REFLOG = ("-g", "--date=unix", "--format=%gd %H")
BY_DATE = ("--first-parent", "--format=%ct %H")
Timeline = list[tuple[int, str]]  # oldest first: from when, which commit


class Commit(NamedTuple):
    id: str
    is_approximate: bool  # the prompt's branch is gone, so this is of the current one


class Commits:
    def __init__(self) -> None:
        self._timelines = cache(_timelines)
        self._is_usable = cache(_is_usable)

    def at(self, project: str, branch: str | None, moment: float) -> Commit | None:
        """Find the branch's commit at that moment, or failing that the current branch's."""
        names = [None] if branch in (None, "HEAD") else [branch, None]
        for name in names:
            for timeline in self._timelines(project, name):
                index = bisect_right(timeline, moment, key=itemgetter(0))
                if index:
                    commit = Commit(timeline[index - 1][1], branch not in (name, "HEAD"))
                    return commit if self._is_usable(project, commit.id) else None
        return None


def _timelines(project: str, branch: str | None) -> list[Timeline]:
    """List a branch's timelines, best first.

    A reflog says what was really checked out, but expires. Commit dates only say what existed.
    """
    folder = Path(project)
    if not folder.is_absolute() or not folder.is_dir():
        return []

    def log(*options: str) -> str:
        with suppress(ValueError, OSError):
            return git(folder, "log", "--no-show-signature", *options, "--")
        return ""

    references = [f"refs/heads/{branch}", f"refs/remotes/origin/{branch}"] if branch else ["HEAD"]
    logs = [log(*options, reference) for reference in references for options in (REFLOG, BY_DATE)]
    if branch and not any(logs):  # a branch that was merged and deleted lives on in the merge
        merges = log("--merges", "--format=%P %s")
        tips = re.findall(rf"(?m)^\w+ (\w+) Merge .*?['/]{re.escape(branch)}(?:'|$)", merges)
        logs = [log(*BY_DATE, tips[0])] if tips else []
    return [_timeline(text) for text in logs]


def _timeline(log: str) -> Timeline:
    entries = [(int(time), commit) for time, commit in re.findall(r"(?m)(\d+)\}? (\w+)$", log)]
    entries.reverse()  # so that, of two with the same time, the newer comes last
    return sorted(entries, key=itemgetter(0))


def _is_usable(project: str, commit: str) -> bool:
    """Whether `bench run` would take it as a workspace."""
    try:
        folder = Path(project).resolve()
        files = Repository(repository_root(folder)).files(commit, folder)
    except ValueError:
        return False
    return bool(files) and not is_too_large(len(files), sum(entry.size for entry in files.values()))
