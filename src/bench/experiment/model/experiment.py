"""The whole experiment, as a batch freezes it."""

from collections.abc import Mapping
from typing import Any, Literal

from pydantic import Field

from bench.content.files import BlobRef, BlobStore, Tree, is_under, overlaid
from bench.experiment.file_at_revision import original_of
from bench.experiment.model.ablation import WHOLE, Ablation
from bench.experiment.model.base import Frozen
from bench.experiment.model.prompt import Prompt, Workspace
from bench.experiment.model.scoring import Scoring
from bench.experiment.model.variant import Variant
from bench.experiment.project_config import without_configuration, without_sections
from bench.instructions.markdown import has_body
from bench.text import short_path


class SpendLimits(Frozen):
    budget_usd: float | None
    max_wait: float
    stall_after: float
    stop_at_usage: float
    allow_overage: bool


class SecretSource(Frozen):
    """Where to read a secret again, since it is never frozen."""

    file: str
    keys: list[str | int]
    blob: str | None = None  # if it is in git: `file` is then where a checkout would put it
    line: int | None = None  # `keys` start from that line, in a file that has a prompt on each
    around: list[str] = []  # if the value holds more than the secret: its text before, between and after its secrets
    part: int = 0  # which of those secrets
    is_words: bool = False  # the value is a command's words, which `around` joins with spaces

    @property
    def address(self) -> tuple[object, ...]:
        return self.file, self.blob, tuple(self.keys), self.part if self.around else None


class Experiment(Frozen):
    name: str
    description: str
    source: str
    samples: int
    seed: int
    isolation: Literal["private", "swap"]
    stopping: Literal["fixed", "sequential"] = "fixed"
    variants: dict[str, Variant]
    ablation: Ablation | None = None
    prompts: dict[str, Prompt]
    workspaces: dict[str, Workspace]
    env: dict[str, str] = {}  # for `setup`; each prompt has these too
    scoring: Scoring
    pacing: SpendLimits
    secrets: dict[str, SecretSource]  # by the placeholder that stands for each
    private_paths: list[str]  # the user's files that an agent must not read
    contents: BlobStore = Field(default_factory=BlobStore, exclude=True, repr=False)

    @property
    def has_sequences(self) -> bool:
        return any(len(prompt.turns) > 1 for prompt in self.prompts.values())

    @property
    def design(self) -> str:
        return "ablation" if self.ablation else self.stopping

    @property
    def variant_names(self) -> list[str]:
        return [*self.variants, *(self.ablation.rows if self.ablation else ())]

    def variant(self, name: str) -> Variant:
        """Return one of `variants`, or build the variant for a row of an ablation."""
        if name in self.variants or not self.ablation:
            return self.variants[name]
        whole = self.variants[WHOLE]
        files = self.ablation.rows[name].files
        fields: dict[str, Any] = {"name": name, "config": dict(whole.config), "workspace": dict(whole.workspace)}
        for path, file in files.items():
            field, _, inner = path.partition("/")
            if inner:
                fields[field][inner] = file
            else:  # a system prompt
                fields[field] = self.contents.text(file)
        emptied = [path for path, file in files.items() if not has_body(self.contents.text(file))]
        return whole.changed(**fields, instructions=[path for path in whole.instructions if path not in emptied])

    def identical_variants(self) -> dict[str, str]:
        """Map each variant that repeats an earlier one to the first that it repeats."""
        first_by_fingerprint: dict[str, str] = {}
        repeats = {}
        for name, variant in self.variants.items():
            first = first_by_fingerprint.setdefault(variant.fingerprint, name)
            if first != name:
                repeats[name] = first
        return repeats

    def digests(self) -> set[str]:
        """Collect the content that the experiment refers to. Loading reads more, such as files with secrets."""
        return {file.digest for tree in self.trees() for file in tree.values() if file}

    def trees(self) -> list[Mapping[str, BlobRef | None]]:
        trees: list[Mapping[str, BlobRef | None]] = [workspace.files for workspace in self.workspaces.values()]
        trees += [prompt.files for prompt in self.prompts.values()]
        trees += [prompt.solution.files for prompt in self.prompts.values() if prompt.solution]
        trees += [prompt.task.files for prompt in self.prompts.values() if prompt.task]
        trees += [check.files for checks in self.scoring.checks.values() for check in checks]
        for variant in self.variants.values():
            trees += [variant.config, variant.workspace, variant.elsewhere, *variant.plugins.values()]
        if self.ablation:
            trees += [row.files for row in self.ablation.rows.values()]
            for document in self.ablation.documents.values():
                trees.append({"original": document.original, "delivered": document.delivered})
            if self.ablation.confirmation:
                trees.append(self.ablation.confirmation.files)
        return trees

    def workspace_files(self, variant: Variant, prompt: Prompt) -> Tree:
        tree = self.start_files(prompt)
        if not variant.project_config:
            tree = without_configuration(tree)
        tree = overlaid(tree, variant.workspace)
        return without_sections(tree, variant.project_drops, self.contents) if variant.project_drops else tree

    def start_files(self, prompt: Prompt) -> Tree:
        return overlaid(self.workspaces[prompt.workspace].files if prompt.workspace else {}, prompt.files)

    def users_path(self, path: str, variant: Variant, prompt: Prompt) -> str:
        """Turn config/… or workspace/… into the path of the user's own file, for a message."""
        origins = dict(variant.origins)
        workspace_origin = self.workspaces[prompt.workspace].origin if prompt.workspace else None
        if workspace_origin:
            origins["workspace"] = workspace_origin
        closest = max((prefix for prefix in origins if is_under(path, prefix)), key=len, default=None)
        if not closest:
            return path
        return short_path(original_of(origins[closest]) + path.removeprefix(closest))
