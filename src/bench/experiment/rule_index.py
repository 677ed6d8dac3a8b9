"""The rules of all an experiment's variants, as one list."""

from collections.abc import Iterable
from functools import cache

from bench.content.files import BlobRef
from bench.experiment.model import Experiment, Variant
from bench.instructions.imports import is_prose
from bench.instructions.rules import Outline, Rule

SYSTEM_PROMPTS = ("system_prompt", "append_system_prompt")


def instruction_files(variant: Variant) -> dict[str, BlobRef]:
    """Those that load at the start, the rules that load for some paths only, and the project's once it has them."""
    rules = [f"config/{path}" for path in variant.config if path.startswith("rules/") and path.endswith(".md")]
    paths = [path for path in (*variant.instructions, *rules, *variant.project_instructions) if is_prose(path)]
    return {path: file for path in paths if path not in variant.ignored and (file := variant.file(path))}


class RuleIndex:
    def __init__(self, experiment: Experiment) -> None:
        self._in_text = cache(lambda text: {rule.key: rule for rule in Outline(text).rules})
        self._in_file = cache(lambda file: self._in_text(experiment.contents.text(file)))
        self.rules: dict[str, Rule] = {}
        for variant in experiment.variants.values():
            for found in self._found(variant, instruction_files(variant).values()):
                self.rules |= {key: rule for key, rule in found.items() if key not in self.rules}
        if ablation := experiment.ablation:  # there is no point in judging a rule that is never off
            self.rules = {key: self.rules[key] for unit in ablation.units if not unit.held for key in unit.keys}

    def loaded(self, variant: Variant, files: Iterable[BlobRef]) -> set[str]:
        """The keys of the rules that a run had, given the files that it was proved to load."""
        return set().union(*self._found(variant, files))

    def _found(self, variant: Variant, files: Iterable[BlobRef]) -> list[dict[str, Rule]]:
        texts = filter(None, (getattr(variant, key) for key in SYSTEM_PROMPTS))
        return [*map(self._in_file, files), *map(self._in_text, texts)]
