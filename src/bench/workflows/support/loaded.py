"""Finding out from Claude Code itself what each variant loads, and what it passes over."""

import os
import re
import tempfile
from collections import defaultdict
from collections.abc import Iterator
from concurrent.futures import ThreadPoolExecutor
from pathlib import Path

from bench.agents.claude_code.inventory import Inventory, take_inventory
from bench.content.files import Tree, fingerprint, is_under
from bench.experiment import project_config
from bench.experiment.model import Experiment, Prompt, Variant
from bench.experiment.secrets.placeholders import Secrets
from bench.instructions.imports import is_prose
from bench.instructions.markdown import has_body
from bench.running.workspace.scratch import scratch_root
from bench.text import listing

FOLDER = r"(?:config|workspace/\.claude)"
SKILL = re.compile(rf"{FOLDER}/skills/([^/]+)/(?i:SKILL\.md)")
SHOULD_LOAD = re.compile(rf"(?:{FOLDER}|workspace)/CLAUDE\.md|{FOLDER}/(?:rules|agents)/.*\.md")
NOT_MEANT_TO_LOAD = re.compile(r".*/agents/(?:.*/)?(?i:README|CLAUDE|AGENTS)\.md")


def with_what_loads(experiment: Experiment) -> Experiment:
    """Ask Claude Code about each variant on each workspace. Its answers are then expected of every run."""
    secrets = Secrets(experiment.model_copy(update={"secrets": {}}))  # nothing is started that would need them
    prompts = {prompt.start: prompt for prompt in experiment.prompts.values()}.values()
    cases: dict[str, tuple[Variant, Tree]] = {}
    prompts_by_case: dict[str, dict[str, Prompt]] = {}
    for variant in experiment.variants.values():
        if variant.agent.kind != "claude-code":
            continue
        for prompt in prompts:
            files = experiment.workspace_files(variant, prompt)
            configuration = filter(project_config.is_configuration, files)
            tree = project_config.reachable(configuration, files, experiment.contents)
            key = fingerprint(variant.config, variant.plugins, variant.settings, tree)
            cases[key] = (variant, tree)
            prompts_by_case.setdefault(variant.name, {}).setdefault(key, prompt)

    def ask(case: tuple[Variant, Tree]) -> Inventory:
        variant, tree = case
        if not (variant.config or variant.plugins or tree):
            return Inventory([], [], [], set(), set(), [])
        with tempfile.TemporaryDirectory(dir=scratch_root()) as folder:
            return take_inventory(variant, tree, Path(folder), experiment.contents, secrets)

    with ThreadPoolExecutor(os.cpu_count()) as threads:
        inventories = dict(zip(cases, threads.map(ask, cases.values()), strict=True))
    variants = dict(experiment.variants)
    for name, prompts_of_variant in prompts_by_case.items():
        answers = []
        for key, prompt in prompts_of_variant.items():
            _, tree = cases[key]
            answers.append(LoadResult(experiment, variants[name], prompt, tree, inventories[key]))
        variants[name] = _with_expectations(variants[name], answers)
    return experiment.model_copy(update={"variants": variants})


class LoadResult:
    """What Claude Code said of one variant on one workspace."""

    def __init__(
        self, experiment: Experiment, variant: Variant, prompt: Prompt, tree: Tree, inventory: Inventory
    ) -> None:
        self.experiment = experiment
        self.variant = variant
        self.prompt = prompt
        self.inventory = inventory
        self.contents = experiment.contents
        self.files = {f"config/{path}": file for path, file in variant.config.items()}
        self.files |= {f"workspace/{path}": file for path, file in tree.items()}
        paths = [*inventory.instructions, *inventory.skills_and_agents, *inventory.later, *inventory.plugins]
        for path in self.files:
            skill = SKILL.fullmatch(path)
            if skill and skill[1] in inventory.skill_names:
                paths.append(path)
        self.loaded = {*paths, *map(self._real, paths)}

    def _real(self, path: str) -> str:
        return project_config.links_to(path, self.files, self.contents)[-1]

    def _is_blank(self, path: str) -> bool:
        return path in self.files and not has_body(self.contents.text(self.files[path]))

    def loads(self, path: str) -> bool:
        """Whether a file loads, or anything in a folder. An empty file counts, since it has nothing to load."""
        return any(is_under(loaded, path) for loaded in self.loaded) or self._is_blank(path)

    def passed_over(self) -> Iterator[str]:
        """List the files that didn't load, though they look as if they should or a loaded file imports them."""
        wanted = [path for path in self.files if SHOULD_LOAD.fullmatch(path) or SKILL.fullmatch(path)]
        instructions = self.inventory.instructions
        for path in sorted(self.loaded.intersection(self.files)):
            if path in instructions or path in map(self._real, instructions):
                imports = project_config.imports_of(path, self.files, self.contents)
                wanted += [target for target in imports if self._real(target) in self.files or target.endswith(".md")]
        for path in dict.fromkeys(wanted):
            real = self._real(path)
            is_in_plugin = SKILL.fullmatch(path) and self.loads(path.rpartition("/")[0])
            if real not in self.loaded and not (is_in_plugin or self._is_blank(real) or NOT_MEANT_TO_LOAD.match(path)):
                yield path

    def project_instructions(self) -> list[str]:
        """List the workspace's own instruction files that load, by their real paths."""
        paths = [*self.inventory.instructions, *(path for path in self.inventory.later if not SKILL.fullmatch(path))]
        names = {"CLAUDE.md", *(Path(path).name for path in paths if path.endswith("/AGENTS.md"))}
        if "workspace/CLAUDE.md" in self.files:  # AGENTS.md is then only an import, and nested ones don't load
            names = {"CLAUDE.md"}
        paths += [path for path in self.files if Path(path).name in names and path.count("/") > 1]
        real = (self._real(path) for path in paths if path.startswith("workspace/"))
        return [path for path in dict.fromkeys(real) if path in self.files and is_prose(path)]

    def shown(self, path: str) -> str:
        return self.experiment.users_path(path, self.variant, self.prompt)


def _with_expectations(variant: Variant, answers: list[LoadResult]) -> Variant:
    """Expect of each run what loads on every workspace, since a project's settings can exclude a user's file."""

    def on_all(lists: list[list[str]]) -> list[str]:
        common = set(lists[0]).intersection(*lists[1:])
        return [path for path in lists[0] if path in common]

    def is_own(path: str) -> bool:
        return variant.file(path) is not None and not path.startswith("plugins/")

    def is_delivered(path: str) -> bool:
        is_plugin = path.removeprefix("plugins/") in variant.plugins and path.startswith("plugins/")
        return is_plugin or any(is_under(file, path) for file in answers[0].files)

    unloadable = {}
    for label, paths in variant.named.items():
        delivered = [path for path in paths if is_delivered(path)]
        if delivered and not any(answer.loads(path) for answer in answers for path in delivered):
            unloadable[label] = answers[0].shown(delivered[0])

    passed_over = [list(answer.passed_over()) for answer in answers]
    by_cause: dict[str, dict[str, None]] = defaultdict(dict)
    for answer, paths in zip(answers, passed_over, strict=True):
        for path in paths:
            by_cause[_likely_cause(path, answer)][answer.shown(path)] = None
    notes = [f"Claude Code passes over {listing(paths, 50)} ({cause})" for cause, paths in by_cause.items()]
    inventories = [answer.inventory for answer in answers]
    instructions = on_all([inventory.instructions for inventory in inventories])
    skills_and_agents = on_all([inventory.skills_and_agents for inventory in inventories])
    own_names = {name for inventory in inventories for name in inventory.skill_names | inventory.agent_names}
    project_instructions = [path for answer in answers for path in answer.project_instructions()]
    return variant.changed(
        instructions=list(filter(is_own, instructions)),
        expected=list(filter(is_own, skills_and_agents)),
        own_names=sorted(own_names),
        project_instructions=list(dict.fromkeys(project_instructions)),
        ignored=on_all(passed_over),
        unloadable=unloadable,
        notes=list(dict.fromkeys([*variant.notes, *notes])),
    )


def _likely_cause(path: str, answer: LoadResult) -> str:
    if path not in answer.files:
        return "imported, but missing or outside the project"
    if "/agents/" in path or SKILL.fullmatch(path):
        return "check the front matter, and that no other file has the same name"
    return "check `claudeMdExcludes`" if SHOULD_LOAD.fullmatch(path) else "it doesn't import this kind of file"
