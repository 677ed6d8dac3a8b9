"""The experiment that mined tasks make up, and its files."""

import os
from collections.abc import Mapping, Sequence
from pathlib import Path
from textwrap import indent
from typing import Any

from bench.agents.host.readable_folders import hidden_paths
from bench.agents.host.shell_environment import program_folders
from bench.content.files import overlaid
from bench.content.git import Repository
from bench.content.yaml_reader import SourceLocation
from bench.content.yaml_writer import as_yaml
from bench.experiment.builtins import CURRENT_MODEL, DEFAULT_JUDGE_MODEL
from bench.experiment.loading.load import resolve
from bench.experiment.model import Experiment
from bench.experiment.project_config import instruction_texts
from bench.instructions.rules import Outline
from bench.mining.tasks import releases
from bench.mining.tasks.commits import Change, Snapshot
from bench.mining.tasks.configuration import current_configuration
from bench.mining.tasks.task import Commands, Task, as_prompt, solution_of

EXPERIMENT = "experiment.yaml"
PROMPTS = "prompts.yaml"
TASKS = "tasks"
DOLLARS_PER_RUN = 2

TEMPLATE = """\
# Tasks from the repository's own git history. Read the statements in prompts.yaml before you spend anything.
# Prove the set-up for free:  bench plan experiment.yaml
# Then:                       bench run experiment.yaml && bench judge && bench report
{name}
agent:
{agent}
samples: 1
limits: {{max_turns: 60, minutes: 20}}
budget_usd: {budget}

variants:
{variants}

prompts: prompts.yaml

# A few dozen tasks can show a change in cost, time, size or compliance. In the pass rate, only a large one.
headline: [{headline}]
judge:
  model: {judge}
  axes: []
  solution: true  # does the agent's change do what the real one did? Tests reject some correct solutions
  compliance: {compliance}
"""
ANOTHER_VARIANT = """\
  # The repository has no agent configuration. To test some, write it beside this file, and add a variant:
  # candidate: {claude_md: candidate.md}"""


class Suite:
    def __init__(self, repository: Repository, folder: Path) -> None:
        self.folder = folder
        self.name = f"{repository.root.name}-tasks"
        self.repository = os.path.relpath(repository.root, folder)
        self.configuration = current_configuration(repository.root)
        self.variants: dict[str, Any] = {"current": {}}
        if self.configuration:
            files = {name: f"{self.repository}/{name}" for name in self.configuration}
            self.variants = {"current": {"files": files}, "none": {"project_config": False}}
        self.agent: dict[str, Any] = {"model": CURRENT_MODEL, "disallowed_tools": ["WebFetch", "WebSearch"]}
        self.without_tasks = self._load({"input": "None is run."})
        self._files = overlaid({}, self.without_tasks.variants["current"].workspace)
        contents = self.without_tasks.contents
        self.instructions = "\n".join(contents.text(file) for path, file in self._files.items() if path.endswith(".md"))

        hidden = hidden_paths(self.without_tasks, folder / "results", folder)
        copies = releases.on_this_machine(Snapshot(repository, "HEAD"), hidden, program_folders(self.without_tasks))
        if copies:
            self.agent["sandbox"] = {"hide": copies}

    def trial(self, change: Change, commands: Commands) -> Experiment:
        """Load a candidate as an experiment's only prompt."""
        patch = solution_of(change, self.configuration)
        patch.encode()  # raises if it isn't UTF-8
        prompt = as_prompt(change, commands, self.repository)
        return self._load(prompt | {"input": "None is run.", "solution": {"patch": {"text": patch}}})

    def _load(self, prompt: dict[str, Any]) -> Experiment:
        data = {"name": self.name, "agent": self.agent, "variants": self.variants, "prompts": [prompt]}
        return resolve(data, SourceLocation(self.folder / EXPERIMENT))

    def experiment_text(self, tasks: int) -> str:
        has_rules = self._has_rules()
        headline = ["cost_usd", "seconds", "lines_changed"]
        if has_rules:
            headline.append("judge.compliance")
        variants = indent(as_yaml(self.variants), "  ").rstrip()
        if not self.configuration:
            variants += f"\n{ANOTHER_VARIANT}"
        agent = indent(as_yaml(self.agent), "  ").rstrip()
        return TEMPLATE.format(
            name=as_yaml({"name": self.name}).rstrip(),
            agent=agent.replace(
                "    hide:", "    hide:  # installed releases of the project, which hold the solutions"
            ),
            budget=DOLLARS_PER_RUN * 2 * tasks,
            variants=variants,
            headline=", ".join([*headline, "passed", "judge.same_change"]),
            judge=DEFAULT_JUDGE_MODEL,
            compliance="true" if has_rules else "false  # set it to true once a variant has rules",
        )

    def _has_rules(self) -> bool:
        texts = instruction_texts(self._files, self.without_tasks.contents)
        loaded = (text for path, text in texts.items() if not path.endswith(("GEMINI.md", "QWEN.md")))
        return any(Outline(text).rules for text in loaded)

    def prompt_and_files(
        self, task: Task, statement: str, metadata: Mapping[str, Any]
    ) -> tuple[dict[str, Any], dict[str, str]]:
        """Make a task's prompt, and the files that it names, by their paths in the folder."""
        change = task.change
        folder = f"{TASKS}/{change.name}"
        files = {f"{folder}/solution.patch": solution_of(change, self.configuration)}
        prompt: dict[str, Any] = {"id": change.name, "input": statement} | as_prompt(
            change, task.proof.commands, self.repository
        )
        tests: dict[str, Sequence[str]] = {
            "fail_to_pass": task.proof.fail_to_pass,
            "pass_to_pass": task.proof.pass_to_pass,
        }
        for key, names in tests.items():
            if names and task.proof.has_report:
                files[f"{folder}/{key}.txt"] = "".join(f"{name}\n" for name in names)
                prompt["checks"][0][key] = f"{folder}/{key}.txt"
        return prompt | {"solution": f"{folder}/solution.patch", "metadata": dict(metadata)}, files
