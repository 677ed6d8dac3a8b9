"""An ablation: the units that it switches off, its design rows, and its confirmation."""

from typing import Literal

from bench.content.files import BlobRef
from bench.experiment.model.base import Frozen

SCREENING = "-screening"  # ends an ablation's name
# The two variants of an ablation's confirmation.
WHOLE = "whole"
PRUNED = "pruned"


class InstructionFile(Frozen):
    origin: str | None
    original: BlobRef
    delivered: BlobRef


class AblationUnit(Frozen):
    """A section or a rule, which screening switches on and off."""

    path: str  # of its document
    rules: list[int]  # by their place in the document
    keys: list[str]
    lines: list[int]
    section: str
    title: str
    text: str
    held: Literal["pinned", "structural"] | None  # why it is always on
    is_cited: bool


class DesignRow(Frozen):
    """The baseline, with some units off."""

    prompt: str | None  # the only one that runs under it
    off: list[int]
    files: dict[str, BlobRef]


class Confirmation(Frozen):
    dropped: list[int]
    samples: int
    power: float
    margins: dict[str, float]
    files: dict[str, BlobRef] = {}  # the proposal, by document


class Ablation(Frozen):
    by: str
    metrics: list[str]
    documents: dict[str, InstructionFile]  # by a path like config/CLAUDE.md, or a system prompt's key
    units: list[AblationUnit]
    rows: dict[str, DesignRow] = {}  # by the name that each has as a variant
    confirmation: Confirmation | None = None
    given_up: list[str] = []  # the keys of runs that kept failing

    @property
    def screened(self) -> list[int]:
        return [index for index, unit in enumerate(self.units) if not unit.held]
