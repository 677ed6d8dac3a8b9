"""The rules of all an experiment's variants, as one list."""

from collections.abc import Iterable
from functools import cache

from bench.content.files import BlobRef
from bench.experiment.model import Experiment, Variant
from bench.instructions.imports import is_prose
from bench.instructions.rules import Outline, Rule

SYSTEM_PROMPTS = ("system_prompt", "append_system_prompt")


def instruction_files(variant: Variant) -> dict[str, BlobRef]:
    """Collect the files that can hold a variant's rules, including path-scoped rules and the project's own."""
    rules = [f"config/{path}" for path in variant.config if path.startswith("rules/") and path.endswith(".md")]
    files = {}
    for path in (*variant.instructions, *rules, *variant.project_instructions):
        file = variant.file(path)
        if file and is_prose(path) and path not in variant.ignored:
            files[path] = file
    return files


class RuleIndex:
    def __init__(self, experiment: Experiment) -> None:
        self._in_text = cache(lambda text: {rule.key: rule for rule in Outline(text).rules})
        self._in_file = cache(lambda file: self._in_text(experiment.contents.text(file)))
        self.rules: dict[str, Rule] = {}
        for variant in experiment.variants.values():
            for rules in self._rules_by_text(variant, instruction_files(variant).values()):
                self.rules |= {key: rule for key, rule in rules.items() if key not in self.rules}
        if experiment.ablation:  # there is no point in judging a rule that is never off
            screened = [unit for unit in experiment.ablation.units if not unit.held]
            self.rules = {key: self.rules[key] for unit in screened for key in unit.keys}

    def loaded(self, variant: Variant, files: Iterable[BlobRef]) -> set[str]:
        """Return the keys of the rules that a run had, given the files that it is known to have loaded."""
        return set().union(*self._rules_by_text(variant, files))

    def _rules_by_text(self, variant: Variant, files: Iterable[BlobRef]) -> list[dict[str, Rule]]:
        texts = filter(None, (getattr(variant, key) for key in SYSTEM_PROMPTS))
        return [*map(self._in_file, files), *map(self._in_text, texts)]
