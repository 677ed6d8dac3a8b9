"""A run as the judge sees it: with nothing that tells which variant, model or folder it came from."""

import json
import re
from dataclasses import dataclass
from pathlib import PurePath
from typing import Any

from bench.content.files import BlobRef
from bench.experiment.model import Experiment, Variant
from bench.judging.quotations import GAP, MARKS, Given, Quotations
from bench.store.judge_calls import Cut
from bench.store.records import Run, Step

MAX_TOOL_CHARACTERS = 2_000
MAX_WRITTEN_CHARACTERS = 20_000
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
    """Knows the text, names and paths of every variant's configuration, and hides them in any run."""

    def __init__(self, experiment: Experiment) -> None:
        self.contents = experiment.contents
        self.is_needed = experiment.scoring.judge.is_blind
        self.quotations = Quotations()
        self._learnt: set[str] = set()
        for variant in experiment.variants.values():
            self._learn_variant(variant)
        self.names = _names_pattern(experiment)
        self.config_paths = _config_paths_pattern(experiment)

    def _learn_variant(self, variant: Variant) -> None:
        for tree in (variant.config, variant.elsewhere, *variant.plugins.values()):
            for path, file in tree.items():
                if path.endswith((".md", ".txt")):
                    self._learn(file)
        for path in (*variant.instructions, *variant.project_instructions):
            self._learn(variant.file(path))
        for text in (variant.system_prompt, variant.append_system_prompt):
            self.quotations.learn(text or "")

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
        limit: int = MAX_CHARACTERS,
    ) -> BlindedRun:
        """Blind a run, and shorten it to `limit` characters.

        - `known` is text that any run might rightly hold. It isn't cut.
        - `asked` is the judge's questions. A skill, subagent or server that they mention keeps its name.
        - `is_whole` keeps more of what the agent wrote through its tools.
        - `keeps_echoes` cuts a rule from a reply only where it is cited, for a judge that is shown the rules anyway.
        """
        for file in run.loaded.instructions.values():  # a workspace's own, or in a swap the user's
            self._learn(file)
        given = Given("\n".join([known, *(turn.prompt for turn in run.turns)]))
        censor = Censor(self, run, given, keeps_echoes=keeps_echoes)
        input_limit = MAX_WRITTEN_CHARACTERS if is_whole else MAX_TOOL_CHARACTERS
        conversation: list[dict[str, Any]] = []
        for turn in run.turns:
            if turn.is_command:
                continue
            conversation.append({"user": turn.prompt})
            for step in turn.steps:
                entry = self._entry_for(step, censor, asked, input_limit)
                if entry:
                    conversation.append(entry)
            if turn.ending != "completed":
                conversation.append({"note": "The assistant's turn ended here, before it had finished."})
        fitted = _fit(conversation, limit)
        if fitted != conversation:
            censor.cuts.add("long_run")
        return BlindedRun(fitted, censor.cuts)

    def view_of_change(self, run: Run, diff: str, known: str) -> BlindedRun:
        """Show only what the user asked for, and the run's diff. Its changes to the configuration are left out."""
        prompts = [turn.prompt for turn in run.turns if not turn.is_command]
        censor = Censor(self, run, Given("\n".join([known, *prompts])), keeps_echoes=False)
        by_file = re.split(r"(?m)^(?=diff --git )", diff)
        kept = "".join(part for part in by_file if not self.config_paths.search(part.partition("\n")[0]))
        change = censor.clip(censor.result(kept), MAX_CHARACTERS)
        return BlindedRun(
            [*({"user": prompt} for prompt in prompts), {"diff": change or "No file was changed."}], censor.cuts
        )

    def _entry_for(self, step: Step, censor: "Censor", asked: str, input_limit: int) -> dict[str, str] | None:
        """Turn a step into an entry of the conversation. None if the judge doesn't see it."""
        if step.in_subagent or step.kind == "thinking":
            return None
        if step.kind == "text":
            return {"assistant": censor.reply(step.text)}
        if step.kind == "plan":
            return {"plan": censor.reply(step.text)}
        if step.tool == "Skill":
            skill = str((step.input or {}).get("skill"))
            if _is_named(skill, asked):
                return {"tool_call": "Skill", "input": skill}

        shown = self._without_config(step, censor.run, censor.given) if self.is_needed else step
        if shown != step:
            censor.cuts.add("tool")
        if shown is None:
            return None
        tool, arguments = _neutral_call(shown, asked)
        return {
            "tool_call": censor.result(tool),
            "input": censor.clip(censor.reply(arguments), input_limit),
            "result": censor.clip(censor.result(shown.text), MAX_TOOL_CHARACTERS),
        }

    def _without_config(self, step: Step, run: Run, given: Given) -> Step | None:
        """Drop a tool call that reads the configuration. Even a blanked one would show that there was some.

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

        command = arguments.get("command")
        if isinstance(command, str) and names_config(command):
            parts = [part.strip() for part in re.split(r"&&|\|\||;|\n", command)]
            kept = [part for part in parts if not (names_config(part) and ONLY_READS.match(part))]
            if all(ONLY_READS.match(part) for part in kept if part):
                return None
            if kept == parts:
                return step
            return step.model_copy(update={"input": {"command": "; ".join(kept)}, "text": ""})
        target = json.dumps({key: value for key, value in arguments.items() if key in TARGET_KEYS})
        is_about_config = step.tool in CONFIG_TOOLS or names_config(target) or own_folders.search(json.dumps(arguments))
        return None if is_about_config else step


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

    def clip(self, text: str, limit: int) -> str:
        if len(text) > limit:
            self.cuts.add("long_tool")
        return _clip(text, limit)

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


def _names_pattern(experiment: Experiment) -> re.Pattern[str]:
    """Match the names of variants, models and configuration files."""
    names = set()
    for variant in experiment.variants.values():
        names |= {variant.name, variant.agent.model}
    telling = [name for name in names if not EVERYDAY.fullmatch(name.lower())]
    patterns = [rf"(?<![\w-]){re.escape(name)}(?![\w-])" for name in sorted(telling, key=len, reverse=True)]
    patterns += [rf"(?<=variant )['\"`]?{re.escape(name)}\b" for name in experiment.variants]
    patterns += [MODEL_NAME, rf"\b(?:{CONFIG_NAME})"]
    return re.compile("|".join(patterns), re.IGNORECASE)


def _config_paths_pattern(experiment: Experiment) -> re.Pattern[str]:
    """Match the usual configuration files, and the instruction files that any variant puts in the workspace."""
    patterns = {CONFIG_NAME, "CLAUDE_CONFIG_DIR"}
    for variant in experiment.variants.values():
        for path in (*variant.instructions, *variant.project_instructions):
            if path.startswith("workspace/") and variant.file(path):
                patterns.add(re.escape(path.removeprefix("workspace/")))
    return re.compile("|".join(patterns))


def _is_named(name: str, asked: str) -> bool:
    return bool(re.search(rf"(?<![\w-]){re.escape(name)}(?![\w-])", asked))


def _neutral_call(step: Step, asked: str) -> tuple[str, str]:
    """Return a call's tool and arguments, without the name of a server or subagent, which is configuration.

    Values stay unescaped, so that quotations in them are found.
    """
    arguments = dict(step.input or {})
    if "subagent_type" in arguments and not _is_named(str(arguments["subagent_type"]), asked):
        del arguments["subagent_type"]
    tool = step.tool or ""
    server = re.match(r"mcp__(.+?)__", tool)
    if server and not _is_named(server[1], asked):
        tool = tool[server.end() :]
    return tool, "\n".join(f"{key}: {value}" for key, value in arguments.items())


def _clip(text: str, limit: int) -> str:
    if len(text) <= limit:
        return text
    half = limit // 2
    return f"{text[:half]}\n[{len(text) - limit} characters left out]\n{text[-half:]}"


def _fit(conversation: list[dict[str, Any]], limit: int) -> list[dict[str, Any]]:
    """Shorten a conversation that is too long, by leaving out entries from the middle outwards."""
    clipped = [{key: _clip(text, limit // 4) for key, text in entry.items()} for entry in conversation]
    sizes = [sum(map(len, entry.values())) + 40 for entry in clipped]
    total = sum(sizes)
    start = end = len(clipped) // 2
    while total > limit:
        if start > len(clipped) - end:
            start -= 1
            total -= sizes[start]
        else:
            total -= sizes[end]
            end += 1
    if end > start:
        clipped[start:end] = [{"note": f"{end - start} entries left out"}]
    return clipped
