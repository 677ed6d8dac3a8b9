"""A task as an experiment's prompt, and what mining records about each candidate."""

from dataclasses import dataclass
from typing import Any

from pydantic import BaseModel

from bench.content.files import is_under
from bench.mining.tasks.commits import Change
from bench.mining.tasks.configuration import outermost_configuration


class Commands(BaseModel):
    """How to prepare a commit, and to test it."""

    test: str
    test_files: list[str]
    setup: str | None = None
    setup_revision: str | None = None  # the commit whose installation it shares; without one, it gets its own


class Proof(BaseModel):
    """What running a candidate's tests showed."""

    key: str  # a fingerprint of the commit and the commands that were planned
    commands: Commands
    dropped: str | None = None  # why it is no task
    detail: str = ""
    fail_to_pass: list[str] = []
    pass_to_pass: list[str] = []
    has_report: bool = False  # if not, the exit status decides, and `fail_to_pass` lists the test files


class Statement(BaseModel):
    """One that a model wrote."""

    commit: str
    model: str
    text: str


@dataclass
class Task:
    change: Change
    proof: Proof


def as_prompt(change: Change, commands: Commands, repository: str) -> dict[str, Any]:
    """Make a prompt's keys for its workspace and its check. `repository` is the path as the experiment spells it."""
    prompt: dict[str, Any] = {"workspace": {"path": repository, "revision": change.parent}}
    own_configuration = outermost_configuration(change.before.entries)
    if own_configuration:
        prompt["files"] = dict.fromkeys(own_configuration)
    if commands.setup_revision:
        prompt["dependencies"] = {"setup": commands.setup, "revision": commands.setup_revision}
    elif commands.setup:
        prompt["setup"] = commands.setup
    hidden_tests: dict[str, Any] = {}
    for path in change.files("test"):
        is_removed = path not in change.after
        hidden_tests[path] = None if is_removed else {"path": f"{repository}/{path}", "revision": change.commit.id}
    prompt["checks"] = [{"command": commands.test, "files": hidden_tests}]
    return prompt


def solution_of(change: Change, configuration: list[str]) -> str:
    """Return the commit's diff, source first. It leaves out the agent's configuration, which is today's."""
    parts = []
    for paths in (change.files("source"), change.files("other", "test")):
        replaced = [*configuration, *outermost_configuration(paths)]
        parts.append(change.diff([path for path in paths if not any(is_under(path, name) for name in replaced)]))
    return "".join(parts)
