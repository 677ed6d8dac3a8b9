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

REFLOG, BY_DATE = ("-g", "--date=unix", "--format=%gd %H"), ("--first-parent", "--format=%ct %H")
Timeline = list[tuple[int, str]]  # oldest first: from when, which commit


class Commit(NamedTuple):
    id: str
    is_approximate: bool  # the prompt's branch is gone, so this is of the current one


class Commits:
    def __init__(self) -> None:
        self._timelines, self._is_usable = cache(_timelines), cache(_is_usable)

    def at(self, project: str, branch: str | None, moment: float) -> Commit | None:
        for name in dict.fromkeys((None if branch == "HEAD" else branch, None)):
            for timeline in self._timelines(project, name):
                if index := bisect_right(timeline, moment, key=lambda entry: entry[0]):
                    commit = Commit(timeline[index - 1][1], branch not in (name, "HEAD"))
                    return commit if self._is_usable(project, commit.id) else None
        return None


def _timelines(project: str, branch: str | None) -> list[Timeline]:
    """Best first. A reflog says what was really checked out, but expires; commit dates only say what existed."""
    if not (folder := Path(project)).is_absolute() or not folder.is_dir():
        return []

    def log(*options: str) -> str:
        with suppress(ValueError, OSError):
            return git(folder, "log", "--no-show-signature", *options, "--")
        return ""

    references = [f"refs/heads/{branch}", f"refs/remotes/origin/{branch}"] if branch else ["HEAD"]
    listings = [log(*options, one) for one in references for options in (REFLOG, BY_DATE)]
    if branch and not any(listings):  # a branch that was merged and deleted lives on in the merge
        merged = re.findall(
            rf"(?m)^\w+ (\w+) Merge .*?['/]{re.escape(branch)}(?:'|$)", log("--merges", "--format=%P %s")
        )
        listings = [log(*BY_DATE, tip) for tip in merged[:1]]
    found = ([(int(time), commit) for time, commit in re.findall(r"(?m)(\d+)\}? (\w+)$", one)] for one in listings)
    return [sorted(entries[::-1], key=itemgetter(0)) for entries in found]  # noqa: C415  (ties keep the newer last)


def _is_usable(project: str, commit: str) -> bool:
    """Whether `bench run` would take it as a workspace."""
    try:
        files = Repository(repository_root(folder := Path(project).resolve())).files(commit, folder)
    except ValueError:
        return False
    return bool(files) and not is_too_large(len(files), sum(entry.size for entry in files.values()))
