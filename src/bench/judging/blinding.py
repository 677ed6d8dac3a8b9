"""A run as the judge sees it: with nothing that tells which variant, model or folder it came from."""

import json
import re
from dataclasses import dataclass
from typing import Any

from bench.experiment.files import File
from bench.experiment.model import Experiment
from bench.judging.quotations import GAP, Quotations
from bench.store.records import Run, Step

MAX_TOOL_CHARACTERS = 2_000
MAX_CHARACTERS = 200_000

CONFIG_NAME = r"(?:CLAUDE|AGENTS|SKILL)(?:\.local)?\.md|\.claude(?![\w-])|\.mcp\.json"
TARGET_KEYS = ("file_path", "path", "pattern", "glob", "command")
CONFIG_TOOLS = ("Skill", "ToolSearch")
FAMILY = "(?:opus|sonnet|haiku|fable)"
MODEL_NAME = rf"\bclaude-(?:[a-z]+-)?\d(?:[\w.-]*\w)?|\b(?:claude )?{FAMILY} ?\d(?:[.-]\d)*|\bclaude {FAMILY}\b"
# The agent never sees a variant's name. An everyday word turns up by chance, and cutting it would harm the prose.
EVERYDAY = re.compile(r"[a-z]{1,7}|[\d.]+|baseline|original|standard|detailed|previous|proposed|improved|treatment")


@dataclass(frozen=True)
class View:
    conversation: list[dict[str, Any]]
    is_shortened: bool


class Blinder:
    def __init__(self, experiment: Experiment) -> None:
        self.contents, self.quotations = experiment.contents, Quotations()
        self._learnt: set[str] = set()
        names, paths = set(), set()
        for variant in experiment.variants.values():
            for tree in (variant.config, variant.elsewhere, *variant.plugins.values()):
                for file in (file for path, file in tree.items() if path.endswith((".md", ".txt"))):
                    self._learn(file)
            for path in variant.instructions:
                self._learn(variant.file(path))
                paths |= {path.removeprefix("workspace/")} if path.startswith("workspace/") else set()
            for text in (variant.system_prompt, variant.append_system_prompt):
                self.quotations.learn(text or "")
            names |= {variant.name, variant.agent.model}
        telling = sorted((name for name in names if not EVERYDAY.fullmatch(name.lower())), key=len, reverse=True)
        named = [rf"(?<![\w-]){re.escape(name)}(?![\w-])" for name in telling]
        named += [rf"(?<=variant )['\"`]?{re.escape(name)}\b" for name in experiment.variants]
        self.names = re.compile("|".join([*named, MODEL_NAME, rf"\b(?:{CONFIG_NAME})"]), re.IGNORECASE)
        self.config_paths = re.compile("|".join([CONFIG_NAME, "CLAUDE_CONFIG_DIR", *map(re.escape, paths)]))

    def _learn(self, file: File | None) -> None:
        if file and file.digest not in self._learnt:
            self._learnt.add(file.digest)
            self.quotations.learn(self.contents.text(file))

    def view(self, run: Run) -> View:
        for file in run.loaded.instructions.values():  # a workspace's own, or in a swap the user's
            self._learn(file)
        given = Quotations()
        given.learn("\n".join(turn.prompt for turn in run.turns))

        def blind(text: str) -> str:
            if run.folder:
                text = re.sub(rf"{re.escape(run.folder)}(?:/workspace|\S*)", ".", text)
            if run.model and not EVERYDAY.fullmatch(run.model):
                text = text.replace(run.model, GAP)
            return self.names.sub(GAP, self.quotations.cut(text, given))

        conversation: list[dict[str, Any]] = []
        for turn in (turn for turn in run.turns if not turn.is_command):
            conversation.append({"user": turn.prompt})
            for step in (step for step in turn.steps if not step.in_subagent):
                if step.kind == "text":
                    conversation.append({"assistant": blind(step.text)})
                elif step.kind == "tool" and not self._is_about_config(step, run):
                    tool, arguments = _neutral_call(step)
                    call = {"tool_call": tool, "input": arguments, "result": step.text}
                    conversation.append({key: _clip(blind(text), MAX_TOOL_CHARACTERS) for key, text in call.items()})
            if turn.ending != "completed":
                conversation.append({"note": "The assistant's turn ended here, before it had finished."})
        return _fitted(conversation)

    def _is_about_config(self, step: Step, run: Run) -> bool:
        """Such a call goes whole: even a blanked one would show that there was something to read."""
        arguments = json.dumps(step.input)
        in_run_folder = run.folder and re.search(rf"{re.escape(run.folder)}/(config|plugins)|\.\./config", arguments)
        target = json.dumps({key: value for key, value in (step.input or {}).items() if key in TARGET_KEYS})
        return step.tool in CONFIG_TOOLS or bool(in_run_folder or self.config_paths.search(target))


def _neutral_call(step: Step) -> tuple[str, str]:
    """A server's or subagent's name is configuration. Values stay unescaped, so that quotations are found."""
    arguments = "\n".join(f"{key}: {value}" for key, value in (step.input or {}).items() if key != "subagent_type")
    return re.sub(r"^mcp__.+?__", "", step.tool or ""), arguments


def _clip(text: str, most: int) -> str:
    if len(text) <= most:
        return text
    return f"{text[: most // 2]}\n[{len(text) - most} characters left out]\n{text[-(most // 2) :]}"


def _fitted(conversation: list[dict[str, Any]]) -> View:
    """A conversation that is too long keeps its start and its end."""
    clipped = [{key: _clip(text, MAX_CHARACTERS // 4) for key, text in entry.items()} for entry in conversation]
    sizes = [sum(map(len, entry.values())) + 40 for entry in clipped]
    start, end, total = len(clipped) // 2, len(clipped) // 2, sum(sizes)
    while total > MAX_CHARACTERS:
        if start > len(clipped) - end:
            start -= 1
            total -= sizes[start]
        else:
            total -= sizes[end]
            end += 1
    if end > start:
        clipped[start:end] = [{"note": f"{end - start} entries left out"}]
    return View(clipped, clipped != conversation)
