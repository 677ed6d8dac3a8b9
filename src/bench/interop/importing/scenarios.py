"""claude-test-bench's scenarios. Each is a task and a configuration; bench keeps the two apart."""

import json
import os
import re
from collections import defaultdict
from collections.abc import Sequence
from typing import Any, Literal

import yaml
from pydantic import Field

from bench.content.files import fingerprint, read_text
from bench.content.yaml_reader import SourceLocation
from bench.experiment.builtins import require_tool
from bench.experiment.schema.experiment import Limits
from bench.experiment.schema.fields import Words, WorkspacePath
from bench.experiment.secrets.concealing import Concealer
from bench.experiment.secrets.placeholders import PLACEHOLDER
from bench.interop.importing.builder import ExperimentBuilder, Foreign, as_variable, unused
from bench.interop.importing.rubrics import Graded, rubric_of
from bench.text import listing, short_path, slug


class ScenarioFile(Foreign):
    name: str = ""
    role: Literal["project", "user"] = "project"
    content: str = ""
    load_from_file: str | None = None


class Subagent(Foreign):
    name: str
    description: str
    prompt: str = ""
    load_from_file: str | None = None


class Server(Foreign):
    name: str
    config: dict[str, Any]


class WorkspaceFile(Foreign):
    path: WorkspacePath
    content: str = ""


class Scenario(Graded):
    id: str | None = None
    name: str | None = None
    category: str | None = None
    prompt: Words
    workspace_files: list[WorkspaceFile] = []
    claude_md_files: list[ScenarioFile] = []
    rules: list[ScenarioFile] = []
    skills: list[ScenarioFile] = []
    subagents: list[Subagent] = []
    mcp_servers: list[Server] = []
    permission_mode: Literal["default", "acceptEdits", "plan", "dontAsk", "bypassPermissions"] = "acceptEdits"
    max_turns: int | None = Field(None, ge=1)
    allowed_tools: list[str] = []
    disallowed_tools: list[str] = []

    def configuration(self) -> dict[str, Any]:
        parts = {"claude_md_files", "rules", "skills", "subagents", "mcp_servers"}
        return self.model_dump(include=parts, exclude_defaults=True)

    def rights(self) -> str:
        return fingerprint(self.permission_mode, sorted(self.allowed_tools), sorted(self.disallowed_tools))


Found = tuple[Scenario, SourceLocation]


def add_scenarios(found: Sequence[Found], into: ExperimentBuilder) -> None:
    tasks: dict[str, list[Found]] = defaultdict(list)
    for scenario, place in sorted(found, key=lambda one: bool(one[0].configuration())):  # one with none is the baseline
        files = sorted((file.path, file.content) for file in scenario.workspace_files)
        tasks[fingerprint(scenario.prompt.split(), files)].append((scenario, place))
        into.note_unknown(place.file.name, scenario, ("createdAt", "updatedAt", "builtIn"))
    # Rights are part of a variant only where they are what two scenarios of one task differ in.
    are_tested = any(len({scenario.rights() for scenario, _ in task}) > 1 for task in tasks.values())
    if found and not are_tested:
        into.agent |= _rights(found, into)
    variants: dict[str, set[str]] = defaultdict(set)
    for key, task in tasks.items():
        names = [_name(scenario, place) for scenario, place in task]
        shared = "-".join(os.path.commonprefix([name.split("-") for name in names]))  # noqa: RUF071
        _add_prompt(shared.removeprefix("scenario-") or names[0], task, into)
        for name, (scenario, place) in zip(names, task, strict=True):
            if (identity := fingerprint(scenario.configuration(), are_tested and scenario.rights())) not in variants:
                own = name.removeprefix(f"{shared}-") if scenario.configuration() or are_tested else "baseline"
                own = unused(own.removeprefix("scenario-"), into.variants)
                rights = {"agent": _rights([(scenario, place)], into)} if are_tested else {}
                into.variants[own] = _variant(own, scenario, place, into) | rights
            variants[identity].add(key)
    if any(len(keys) < len(tasks) for keys in variants.values()):
        into.notes.append("Every variant runs on every task, also on those whose scenarios didn't have it.")
    servers = [f"mcp__{server.name}" for scenario, _ in found for server in scenario.mcp_servers]
    for agent in [variant["agent"] for variant in into.variants.values()] if are_tested else [into.agent]:
        if servers:
            agent["allowed_tools"] = list(dict.fromkeys([*agent.get("allowed_tools", ()), *servers]))


def _name(scenario: Scenario, place: SourceLocation) -> str:
    """Those made in its web page have a UUID for an id."""
    is_readable = scenario.id and not re.fullmatch(r"[\da-f-]{32,}", scenario.id)
    return slug((scenario.id if is_readable else scenario.name) or place.file.stem).lower()


def _add_prompt(name: str, task: list[Found], into: ExperimentBuilder) -> None:
    scenario, place = task[0]
    if others := [at.file.name for one, at in task if one.grading() != scenario.grading()]:
        into.notes.append(
            f"{listing(others)}: its rubric gives way to that of {place.file.name}, so that all are graded alike."
        )
    caps = {one.max_turns or Limits().max_turns for one, _ in task}
    into.notes += [f"{name}: the scenarios' `maxTurns` differ. All get the highest."] * (len(caps) > 1)
    prompt = {
        "input": scenario.prompt,
        "files": {file.path: {"text": file.content} for file in scenario.workspace_files},
        "limits": {"max_turns": max(caps)} if any(one.max_turns for one, _ in task) else None,
        "metadata": {"category": scenario.category} if scenario.category else None,
    }
    into.add_prompt(name, prompt | rubric_of(scenario, scenario.prompt, place.file.name, into))


def _rights(found: Sequence[Found], into: ExperimentBuilder) -> dict[str, Any]:
    if len({scenario.rights() for scenario, _ in found}) > 1:
        into.notes.append(
            "The tasks' permissions differ. All get every tool that any allows, and none that any forbids."
        )
    modes = {scenario.permission_mode for scenario, _ in found}
    rights: dict[str, Any] = {"permission_mode": min(modes)} if len(modes) == 1 else {}
    if len(modes) > 1:
        into.notes.append(f"The tasks' modes differ ({listing(sorted(modes))}). All run in acceptEdits.")
    elif "bypassPermissions" in modes:
        into.notes.append("bypassPermissions became acceptEdits: edits and sandboxed commands need no yes in bench.")
        rights = {}
    for key in ("allowed_tools", "disallowed_tools"):
        for rule in dict.fromkeys(rule for scenario, _ in found for rule in getattr(scenario, key)):
            try:
                require_tool(rule)
                rights.setdefault(key, []).append(rule)
            except ValueError:
                into.notes.append(f"Claude Code has no tool {rule!r}, so it was left out.")
    return rights


def _variant(name: str, scenario: Scenario, place: SourceLocation, into: ExperimentBuilder) -> dict[str, Any]:
    def text(file: str | None, inline: str) -> str:
        if not file:
            return inline
        if inline.strip() and not place.path(file).is_file():
            into.notes.append(f"{place.file.name}: {file} is missing, so the scenario's own copy is used.")
            return inline
        into.notes.append(
            f"{place.file.name}: {short_path(place.path(file))} was copied, so later edits to it won't count."
        )
        with place.locate_errors():
            return read_text(place.path(file))

    variant: dict[str, Any] = {}
    for role, key in (("user", "user_claude_md"), ("project", "claude_md")):
        if texts := [text(one.load_from_file, one.content) for one in scenario.claude_md_files if one.role == role]:
            variant[key] = into.add_file(name, f"{role}-instructions", "\n\n".join(texts))
    for key, entries in (("rules", scenario.rules), ("skills", scenario.skills)):
        for entry in entries:
            title = unused(slug(entry.name.removesuffix(".md")), variant.setdefault(key, {}))
            variant[key][title] = into.add_file(f"{name}/{key}", title, text(entry.load_from_file, entry.content))
    for one in scenario.subagents:
        fields = {"name": one.name, "description": one.description} | (one.model_extra or {})
        fields |= {
            key: ", ".join(value) for key in ("tools", "disallowedTools") if isinstance(value := fields.get(key), list)
        }
        head = yaml.safe_dump(
            {key: _without_secrets(value, place, into) for key, value in fields.items() if value}, sort_keys=False
        )
        body = f"---\n{head}---\n{text(one.load_from_file, one.prompt)}\n"
        title = unused(slug(one.name), variant.setdefault("subagents", {}))
        variant["subagents"][title] = into.add_file(f"{name}/subagents", one.name, body)
    for server in scenario.mcp_servers:
        config = {("type" if key == "transport" else key): value for key, value in server.config.items()}
        variant.setdefault("mcp_servers", {})[server.name] = _without_secrets(config, place / server.name, into)
    return variant


def _without_secrets(value: Any, place: SourceLocation, into: ExperimentBuilder) -> Any:
    concealer = Concealer()
    hidden, found = concealer.settings(value, place), concealer.found

    def variable(placeholder: re.Match[str]) -> str:
        keys = [str(key) for key in found[placeholder[0]].keys if key not in ("env", "headers")]
        name = as_variable("_".join(keys) or "secret")
        into.notes.append(
            f"{place.file.name}: a secret of {keys[0] if keys else 'a subagent'} wasn't copied. Export it as {name}."
        )
        return f"${{{name}}}"

    return json.loads(PLACEHOLDER.sub(variable, json.dumps(hidden))) if found else value
