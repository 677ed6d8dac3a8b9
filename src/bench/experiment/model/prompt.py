"""A prompt and its workspace, as a batch freezes them."""

from functools import cached_property
from typing import Any

from pydantic import Field

from bench.content.files import Overlay, Tree, fingerprint
from bench.experiment.model.base import Frozen
from bench.experiment.schema.experiment import Limits


class Solution(Frozen):
    files: Overlay
    patches: list[str]
    command: str | None


class Dependencies(Frozen):
    setup: str
    workspace: str  # a key of Experiment.workspaces: the files that the command runs on


class HarborTask(Frozen):
    name: str
    files: Tree
    workdir: str | None  # where its agent works, if its files say
    is_root: bool = True  # whether its agent runs as root
    variables: list[str] = []  # the environment variables that it wants from this machine


class Prompt(Frozen):
    id: str
    turns: list[str]
    workspace: str | None = None  # a key of Experiment.workspaces
    files: Overlay = {}
    dependencies: Dependencies | None = None
    setup: list[str] = []  # the experiment's command, then its own
    env: dict[str, str] = {}
    limits: Limits = Field(default_factory=Limits)
    metadata: dict[str, Any] = {}
    solution: Solution | None = None
    task: HarborTask | None = None
    known_as: dict[str, str] = {}  # as for a variant

    def behaviour(self) -> dict[str, Any]:
        """Return all that can change a run."""
        # Start from the defaults as they are written, since 10 and 10.0 give different fingerprints.
        limits = dict(Limits()) | self.limits.model_dump(exclude_defaults=True)
        behaviour = {"input": self.turns, "workspace": self.workspace, "files": self.files, "limits": limits}
        if self.task:
            behaviour["task"] = self.task.files
        return behaviour | self.model_dump(include={"dependencies", "setup", "env"}, exclude_defaults=True)

    @cached_property
    def start(self) -> str:
        """Fingerprint the prompt's files, as they are before any variant or command changes them."""
        return fingerprint(self.workspace, self.files)

    @cached_property
    def commands(self) -> str:
        """Fingerprint the commands that prepare its workspace."""
        return fingerprint(self.model_dump(include={"dependencies", "setup"}))

    @cached_property
    def fingerprint(self) -> str:
        own = fingerprint(self.behaviour())
        return self.known_as.get(own, own)


class Workspace(Frozen):
    files: Tree
    is_repository: bool
    withheld: list[str] = []  # its own files that are some prompt's hidden tests or solution
    origin: str | None = None  # the user's folder
    is_revision: bool = False
