"""Finding the commits that could be tasks: those that change tests and a modest amount of source."""

import re
from collections import Counter
from collections.abc import Iterator, Sequence
from dataclasses import dataclass, field
from functools import cached_property
from itertools import islice
from pathlib import Path

from bench.content.files import fingerprint
from bench.content.git import Repository, TreeEntry, git
from bench.mining.tasks.file_kinds import LOCK_FILE, Kind, holds_tests, kind_of
from bench.text import slug

MAX_COMMITS = 10_000
MAX_SOURCE_LINES = 300
MAX_SOURCE_FILES = 10
MAX_LINES = 3000  # of all kinds, except lock files
MAX_FILES = 40
MAX_COMMITS_IN_A_PULL_REQUEST = 20
COMMITS_AT_ONCE = 50

LASTING_BRANCH = r"(?:main|master|trunk|stable|dev|develop|development|next|staging|release\S*|v?\d+(?:\.(?:\d+|x))+)"
MERGES_A_BRANCH = re.compile(
    rf"Merge (?:(?:remote-tracking )?branch |from )?\W?(?:[\w.-]+/)?{LASTING_BRANCH}\W?(?: |$)|Merge tag ",
    re.IGNORECASE,
)
MERGE_LINE = re.compile(r"Merge (?:pull request #\d+|(?:remote-tracking )?branch )|Merged in ")
PULL_REQUEST = re.compile(r"Merge pull request #\d+|.*\(#(\d+)\)$")
REVERT = re.compile(r"""revert(?: ["']|[:(])""", re.IGNORECASE)
REVERTED = re.compile(r"This reverts commit ([0-9a-f]{40,64})")
TRAILER = re.compile(
    r"(?im)^(?:[\w-]+-by|change-id|claude-session): .*\n?|^.{0,3}Generated with .*\n?|^See merge request .*"
)
BOT = re.compile(r"dependabot|renovate|pre-commit-ci|semantic-release|github-actions", re.IGNORECASE)
SAYS_GENERATED = re.compile(rb"DO NOT EDIT|@generated")


@dataclass(frozen=True)
class Commit:
    id: str
    parents: list[str]
    author: str
    message: str

    @property
    def subject(self) -> str:
        return self.message.partition("\n")[0]


@dataclass
class Snapshot:
    """A repository's files at one commit."""

    repository: Repository
    commit: str

    @cached_property
    def entries(self) -> dict[str, TreeEntry]:
        root = self.repository.root
        files = self.repository.files(self.commit, root)
        return {str(path).removeprefix(f"{root}/"): entry for path, entry in files.items()}

    def __contains__(self, name: object) -> bool:
        return name in self.entries

    def read(self, name: str) -> bytes:
        """Read a file. One that is absent is empty."""
        return self.repository.read(self.entries[name].blob) if name in self else b""


@dataclass
class Change:
    """A commit, or a merged pull request as a whole, against the commit before it."""

    repository: Repository
    commit: Commit
    messages: list[str]  # its own, and those of the commits that it merged
    lines: dict[str, int]  # how many changed, by file

    @property
    def parent(self) -> str:
        return self.commit.parents[0]

    @cached_property
    def before(self) -> Snapshot:
        return Snapshot(self.repository, self.parent)

    @cached_property
    def after(self) -> Snapshot:
        return Snapshot(self.repository, self.commit.id)

    @cached_property
    def description(self) -> str:
        """What its authors wrote, without merge lines and signatures."""
        paragraphs = []
        for message in self.messages:
            if MERGE_LINE.match(message) or MERGES_A_BRANCH.match(message):
                message = message.partition("\n")[2]
            paragraphs += TRAILER.sub("", message).split("\n\n")
        without_numbers = (re.sub(r" +\(#\d+\)$", "", paragraph.strip()) for paragraph in paragraphs)
        return "\n\n".join(dict.fromkeys(filter(None, without_numbers)))

    @property
    def title(self) -> str:
        return self.description.partition("\n")[0] or self.commit.subject

    @property
    def name(self) -> str:
        words = re.findall(r"[a-z0-9]+", self.title.lower().replace("'", ""))
        return slug("-".join([self.commit.id[:8], *words[:4]]))

    def files(self, *kinds: Kind) -> list[str]:
        return [path for path in self.lines if kind_of(path) in kinds]

    @property
    def test_files(self) -> list[str]:
        """The changed files that hold tests to run."""
        return [path for path in self.files("test") if holds_tests(path) and path in self.after]

    def diff(self, paths: Sequence[str]) -> str:
        if not paths:
            return ""
        options = ("-r", "-p", "--binary", "--no-renames")
        return git(self.repository.root, "diff-tree", *options, self.parent, self.commit.id, "--", *paths)


@dataclass
class Finder:
    """Yields candidates, newest first, and counts what it has passed over so far."""

    repository: Repository
    commits: int = 0
    skipped: Counter[str] = field(default_factory=Counter)  # by reason
    _reverted: set[str] = field(default_factory=set)
    _seen: set[str] = field(default_factory=set)

    def __iter__(self) -> Iterator[Change]:
        walk = self._walk()
        while chunk := list(islice(walk, COMMITS_AT_ONCE)):
            lines = _changed_lines(self.repository.root, [commit for commit, messages in chunk if messages])
            for commit, messages in chunk:
                self.commits += 1
                change = Change(self.repository, commit, messages, lines.get(commit.id, {}))
                reason = self._why_no_task(change)
                if reason:
                    self.skipped[reason] += 1
                else:
                    yield change

    def _walk(self) -> Iterator[tuple[Commit, list[str]]]:
        """Yield each change with its messages. A merge of a whole branch has none, and that branch's changes follow."""
        root = self.repository.root
        commits = _log(root, "--date-order", f"--max-count={MAX_COMMITS}", "HEAD")
        wanted = {commits[0].id}
        for commit in commits:
            self._reverted.update(REVERTED.findall(commit.message))
            if commit.id not in wanted or not commit.parents:
                continue
            messages = _messages(root, commit)
            wanted.update(commit.parents[:1] if messages else commit.parents)
            yield commit, messages

    def _why_no_task(self, change: Change) -> str | None:
        source = change.files("source")
        if not change.messages:
            return "merging a whole branch"
        if REVERT.match(change.title) or REVERTED.search(change.commit.message) or change.commit.id in self._reverted:
            return "reverting or reverted"
        if not change.files("test"):
            return "with no change to tests"
        if not source:
            return "with no change to source"
        if _is_bulk(change):
            return "too large"
        has_generated_files = change.files("generated") or any(
            SAYS_GENERATED.search(change.after.read(path)[:500]) for path in source
        )
        if has_generated_files or BOT.search(change.commit.author):
            return "generated"
        if not change.test_files:
            return "with no test file to run"
        edits = fingerprint(re.findall(r"(?m)^[+-].*", change.diff(source)))
        if edits in self._seen:  # as after a cherry-pick
            return "repeating another"
        self._seen.add(edits)
        return None


def _is_bulk(change: Change) -> bool:
    source = change.files("source")
    if len(source) > MAX_SOURCE_FILES or len(change.lines) > MAX_FILES:
        return True
    source_lines = sum(change.lines[path] for path in source)
    all_lines = sum(lines for path, lines in change.lines.items() if not LOCK_FILE.search(path))
    return source_lines > MAX_SOURCE_LINES or all_lines > MAX_LINES


def _log(root: Path, *arguments: str) -> list[Commit]:
    """List commits with a plumbing command, whose output no setting of the user's changes."""
    listed = git(root, "rev-list", "--encoding=UTF-8", "--format=%x00%H%x00%P%x00%an%x00%B%x00", *arguments, "--")
    fields = listed.encode(errors="replace").decode().split("\0")
    commits = []
    for start in range(1, len(fields), 5):  # a header line stands before each
        name, parents, author, message = fields[start : start + 4]
        commits.append(Commit(name, parents.split(), author, message.replace("\r\n", "\n").strip()))
    return commits


def _messages(root: Path, commit: Commit) -> list[str]:
    """List the messages of a commit or a merged pull request. There are none if it merges more than one change."""
    if len(commit.parents) > 2 or MERGES_A_BRANCH.match(commit.subject):
        return []
    if len(commit.parents) == 1:
        return [commit.message]
    merged = _log(root, f"--max-count={MAX_COMMITS_IN_A_PULL_REQUEST + 1}", "{}..{}".format(*commit.parents))
    pull_requests = {match[1] or match[0] for one in merged if (match := PULL_REQUEST.match(one.subject))}
    has_merged_others = any(PULL_REQUEST.match(one.subject) for one in merged if len(one.parents) > 1)
    if len(merged) > MAX_COMMITS_IN_A_PULL_REQUEST or len(pull_requests) > 1 or has_merged_others:
        return []
    return [commit.message, *(one.message for one in reversed(merged) if len(one.parents) == 1)]


def _changed_lines(root: Path, commits: list[Commit]) -> dict[str, dict[str, int]]:
    """Count each commit's changed lines by file, against its first parent. A binary file has none."""
    pairs = "".join(f"{commit.id} {commit.parents[0]}\n" for commit in commits)
    listed = git(root, "diff-tree", "--stdin", "-r", "--numstat", "--no-renames", "-z", stdin=pairs)
    by_commit: dict[str, dict[str, int]] = {}
    files: dict[str, int] = {}
    for entry in filter(None, listed.split("\0")):
        if "\t" in entry:
            *counts, path = entry.split("\t", 2)
            files[path] = sum(int(count) for count in counts if count != "-")
        else:
            files = by_commit.setdefault(entry, {})
    return by_commit
