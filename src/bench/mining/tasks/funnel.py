"""Saying how many commits became tasks, why the rest didn't, and what to try."""

from collections import Counter

from bench.content.git import git
from bench.mining.tasks.commits import MAX_SOURCE_LINES, Finder
from bench.mining.tasks.prove import COULD_NOT_RUN, FAIL_AFTER, HAS_RELEASE, SETUP_FAILED, UNUSABLE
from bench.mining.tasks.search import NO_RUNNER, Search
from bench.text import count, listing

OUTPUT_CHARACTERS = 400
FIXES = {
    SETUP_FAILED: "Give the command that installs the dependencies with --setup.",
    COULD_NOT_RUN: "Install what is missing with --setup, or give another command with --test.",
    FAIL_AFTER: "Check --test, and that --setup installs the project as editable. Tests have no network.",
    NO_RUNNER: "Give the command with --test. bench appends the test files to it.",
    HAS_RELEASE: "Give a --setup that installs no release of the project itself.",
    UNUSABLE: "",
}


def funnel_lines(finder: Finder, search: Search) -> list[str]:
    tasks = len(search.tasks)
    lines = [f"{count(finder.commits, 'commit')}, {count(search.candidates, 'candidate')}, {tasks:,} proved."]
    if finder.skipped:
        lines.append(f"No candidates: {_by_reason(finder.skipped)}.")
    if search.dropped:
        lines.append(f"Dropped: {_by_reason(search.dropped)}.")
    if search.ending:
        lines.append(search.ending)
        lines += filter(None, [_about_shallow_clone(finder), _advice(search)])
    return lines


def why_no_task(finder: Finder, search: Search) -> str:
    found = " ".join(funnel_lines(finder, search))
    if search.candidates:
        return f"no commit could be proved as a task. {found}"
    wanted = f"A task needs a commit that changes both tests and up to {MAX_SOURCE_LINES} lines of source."
    return f"found no usable commit. {found} {wanted} Try another branch, or `bench mine prompts`."


def _by_reason(counts: Counter[str]) -> str:
    return listing((f"{number:,} {reason}" for reason, number in counts.most_common()), limit=12)


def _about_shallow_clone(finder: Finder) -> str | None:
    is_shallow = git(finder.repository.root, "rev-parse", "--is-shallow-repository").strip() == "true"
    return "The clone is shallow. Run `git fetch --unshallow` there to get more." if is_shallow else None


def _advice(search: Search) -> str | None:
    """Show an example of the commonest reason that the user can do something about."""
    reason = next((reason for reason, _ in search.dropped.most_common() if reason in FIXES), None)
    if reason is None:
        return None
    if reason not in search.examples:
        return FIXES[reason]
    change, proof = search.examples[reason]
    detail = " ".join(proof.detail.split())[-OUTPUT_CHARACTERS:].rstrip(".") or "no output"
    command = {SETUP_FAILED: proof.commands.setup, FAIL_AFTER: proof.commands.test}.get(reason)
    what = f", `{command}` gave" if command else ""
    return f"On {change.commit.id[:8]}{what}: {detail}. {FIXES[reason]}".strip()
