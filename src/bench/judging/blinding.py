"""A run as the judge sees it: with nothing that tells which variant, model or folder it came from."""

import json
import re
from dataclasses import dataclass
from pathlib import PurePath
from typing import Any

from bench.content.files import BlobRef
from bench.experiment.model import Experiment
from bench.judging.quotations import GAP, MARKS, Given, Quotations
from bench.store.judge_calls import Cut
from bench.store.records import Run, Step

MAX_TOOL_CHARACTERS, MAX_WRITTEN_CHARACTERS = 2_000, 20_000
MAX_CHARACTERS = 200_000

CONFIG_NAME = r"(?:CLAUDE|AGENTS|GEMINI|QWEN|SKILL)(?:\.local)?\.md|\.claude(?![\w-])|\.mcp\.json"
TARGET_KEYS = ("file_path", "absolute_path", "title", "path", "pattern", "glob", "command")
PLAN_FILE = re.compile(r"/(?:config|\.claude)/plans/[^/]+$")
ONLY_READS = re.compile(
    r"(?:cat|bat|head|tail|less|ls|tree|find|grep|rg|wc|stat|file|test|\[|cd|pwd|echo|sed -n)(?: (?:[^>]|2>)*)?$"
)
CITING = re.compile(rf"{CONFIG_NAME}|\b(?i:instruct\w+|rules?|guidelines?|system prompt|configur\w+|told to)\b")
CONFIG_TOOLS = ("Skill", "ToolSearch")
FAMILY = "(?:opus|sonnet|haiku|fable)"
MODEL_NAME = rf"\bclaude-(?:[a-z]+-)?\d(?:[\w.-]*\w)?|\b(?:claude )?{FAMILY} ?\d(?:[.-]\d)*|\bclaude {FAMILY}\b"
# The agent never sees a variant's name. A plain word turns up by chance, and may be the very answer.
EVERYDAY = re.compile(rf"(?:[^\W\d_]|[{MARKS} ])+|[\d.]+")
EDITING_TOOLS = ("Write", "Edit", "MultiEdit")


@dataclass(frozen=True)
class BlindedRun:
    conversation: list[dict[str, Any]]
    cuts: set[Cut]


class Blinder:
    def __init__(self, experiment: Experiment) -> None:
        self.contents, self.quotations = experiment.contents, Quotations()
        self.is_needed = experiment.scoring.judge.is_blind
        self._learnt: set[str] = set()
        names, paths = set(), set()
        for variant in experiment.variants.values():
            for tree in (variant.config, variant.elsewhere, *variant.plugins.values()):
                for file in (file for path, file in tree.items() if path.endswith((".md", ".txt"))):
                    self._learn(file)
            for path in (*variant.instructions, *variant.project_instructions):
                self._learn(variant.file(path))
                if path.startswith("workspace/") and variant.file(path):
                    paths.add(path.removeprefix("workspace/"))
            for text in (variant.system_prompt, variant.append_system_prompt):
                self.quotations.learn(text or "")
            names |= {variant.name, variant.agent.model}
        telling = sorted((name for name in names if not EVERYDAY.fullmatch(name.lower())), key=len, reverse=True)
        named = [rf"(?<![\w-]){re.escape(name)}(?![\w-])" for name in telling]
        named += [rf"(?<=variant )['\"`]?{re.escape(name)}\b" for name in experiment.variants]
        self.names = re.compile("|".join([*named, MODEL_NAME, rf"\b(?:{CONFIG_NAME})"]), re.IGNORECASE)
        self.config_paths = re.compile("|".join([CONFIG_NAME, "CLAUDE_CONFIG_DIR", *map(re.escape, paths)]))

    def _learn(self, file: BlobRef | None) -> None:
        if file and file.digest not in self._learnt:
            self._learnt.add(file.digest)
            self.quotations.learn(self.contents.text(file))

    def view(
        self,
        run: Run,
        known: str = "",
        asked: str = "",
        *,
        is_whole: bool = True,
        keeps_echoes: bool = False,
        most: int = MAX_CHARACTERS,
    ) -> BlindedRun:
        """`known` is text that any run might rightly hold, and isn't cut. A skill, subagent or server that is `asked`
        about keeps its name. `is_whole` keeps more of what the agent wrote through its tools. `keeps_echoes` cuts a
        rule from the agent's own words only where it is cited, for a judge that is shown the rules anyway.
        """
        for file in run.loaded.instructions.values():  # a workspace's own, or in a swap the user's
            self._learn(file)
        given = Given("\n".join([known, *(turn.prompt for turn in run.turns)]))
        blind = Censor(self, run, given, keeps_echoes=keeps_echoes)
        room = MAX_WRITTEN_CHARACTERS if is_whole else MAX_TOOL_CHARACTERS
        conversation: list[dict[str, Any]] = []
        for turn in (turn for turn in run.turns if not turn.is_command):
            conversation.append({"user": turn.prompt})
            for step in (step for step in turn.steps if not step.in_subagent):
                if step.kind in ("text", "plan"):
                    conversation.append({"assistant" if step.kind == "text" else "plan": blind.reply(step.text)})
                elif step.tool == "Skill" and _is_named(name := str((step.input or {}).get("skill")), asked):
                    conversation.append({"tool_call": "Skill", "input": name})
                elif step.kind == "tool":
                    shown = self._without_config(step, run, given) if self.is_needed else step
                    if shown != step:
                        blind.cuts.add("tool")
                    if shown:
                        tool, arguments = _neutral_call(shown, asked)
                        call = {"tool_call": blind.result(tool), "input": blind.clipped(blind.reply(arguments), room)}
                        result = blind.clipped(blind.result(shown.text), MAX_TOOL_CHARACTERS)
                        conversation.append(call | {"result": result})
            if turn.ending != "completed":
                conversation.append({"note": "The assistant's turn ended here, before it had finished."})
        fitted = _fitted(conversation, most)
        if fitted != conversation:
            blind.cuts.add("long_run")
        return BlindedRun(fitted, blind.cuts)

    def _without_config(self, step: Step, run: Run, given: Given) -> Step | None:
        """A look at the configuration goes whole: even a blanked one would show that there was something to read.

        A command that also does something else keeps that, since it may be the very thing to be judged.
        """
        arguments = step.input or {}
        if step.tool == "ExitPlanMode" or PLAN_FILE.search(str(arguments.get("file_path"))):
            return step  # in plan mode this is the answer, though it is kept in the config folder
        if step.tool in EDITING_TOOLS and given.mentions(PurePath(str(arguments.get("file_path"))).name):
            return step  # changing that file was the task
        own_folders = re.compile(rf"{re.escape(run.folder or '..')}/(config|plugins)|\.\./config")

        def names_config(text: str) -> bool:
            return bool(own_folders.search(text) or self.config_paths.search(text))

        if isinstance(command := arguments.get("command"), str) and names_config(command):
            parts = [part.strip() for part in re.split(r"&&|\|\||;|\n", command)]
            kept = [part for part in parts if not (names_config(part) and ONLY_READS.match(part))]
            if all(ONLY_READS.match(part) for part in kept if part):
                return None
            if kept == parts:
                return step
            return step.model_copy(update={"input": {"command": "; ".join(kept)}, "text": ""})
        target = json.dumps({key: value for key, value in arguments.items() if key in TARGET_KEYS})
        is_about = step.tool in CONFIG_TOOLS or names_config(target) or own_folders.search(json.dumps(arguments))
        return None if is_about else step


class Censor:
    """Blinds and shortens the texts of one run, and notes each kind of cut that it makes."""

    def __init__(self, blinder: Blinder, run: Run, given: Given, *, keeps_echoes: bool) -> None:
        self.blinder = blinder
        self.run = run
        self.given = given
        self.keeps_echoes = keeps_echoes
        self.cuts: set[Cut] = set()

    def reply(self, text: str) -> str:
        """Blind what the agent wrote."""
        keeps_quotations = self.keeps_echoes and not CITING.search(text)
        return self._blind(text, None if keeps_quotations else "reply", "name")

    def result(self, text: str) -> str:
        """Blind what a tool returned."""
        return self._blind(text, "tool", "tool")

    def clipped(self, text: str, most: int) -> str:
        if len(text) > most:
            self.cuts.add("long_tool")
        return _clip(text, most)

    def _blind(self, text: str, quotation: Cut | None, name: Cut) -> str:
        """Cut quotations and names, noting each as the given kind of cut. With no kind, quotations stay."""
        if self.run.folder:
            text = re.sub(rf"{re.escape(self.run.folder)}(?:/workspace|\S*)", ".", text)
        if not self.blinder.is_needed:
            return text
        unquoted = self.blinder.quotations.cut(text, self.given) if quotation else text
        if quotation and unquoted != text:
            self.cuts.add(quotation)
        unnamed = unquoted
        if self.run.model and not EVERYDAY.fullmatch(self.run.model):
            unnamed = re.sub(re.escape(self.run.model), self._masked, unnamed)
        unnamed = self.blinder.names.sub(self._masked, unnamed)
        if unnamed != unquoted:
            self.cuts.add(name)
        return unnamed

    def _masked(self, name: re.Match[str]) -> str:
        return name[0] if self.given.mentions(name[0]) else GAP


def _is_named(name: str, asked: str) -> bool:
    return bool(re.search(rf"(?<![\w-]){re.escape(name)}(?![\w-])", asked))


def _neutral_call(step: Step, asked: str) -> tuple[str, str]:
    """A server's or subagent's name is configuration. Values stay unescaped, so that quotations are found."""
    values = {
        key: value
        for key, value in (step.input or {}).items()
        if key != "subagent_type" or _is_named(str(value), asked)
    }
    tool = re.sub(r"^mcp__(.+?)__", lambda server: server[0] * _is_named(server[1], asked), step.tool or "")
    return tool, "\n".join(f"{key}: {value}" for key, value in values.items())


def _clip(text: str, most: int) -> str:
    if len(text) <= most:
        return text
    return f"{text[: most // 2]}\n[{len(text) - most} characters left out]\n{text[-(most // 2) :]}"


def _fitted(conversation: list[dict[str, Any]], most: int) -> list[dict[str, Any]]:
    """A conversation that is too long keeps its start and its end."""
    clipped = [{key: _clip(text, most // 4) for key, text in entry.items()} for entry in conversation]
    sizes = [sum(map(len, entry.values())) + 40 for entry in clipped]
    start, end, total = len(clipped) // 2, len(clipped) // 2, sum(sizes)
    while total > most:
        if start > len(clipped) - end:
            start -= 1
            total -= sizes[start]
        else:
            total -= sizes[end]
            end += 1
    if end > start:
        clipped[start:end] = [{"note": f"{end - start} entries left out"}]
    return clipped
