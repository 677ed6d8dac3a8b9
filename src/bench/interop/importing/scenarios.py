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

    def permissions(self) -> str:
        return fingerprint(self.permission_mode, sorted(self.allowed_tools), sorted(self.disallowed_tools))


Located = tuple[Scenario, SourceLocation]


def add_scenarios(scenarios: Sequence[Located], builder: ExperimentBuilder) -> None:
    """Add a prompt for each distinct task, and a variant for each distinct configuration."""
    tasks = _by_task(scenarios, builder)
    # Permissions are part of a variant only if two scenarios of one task differ in them.
    tests_permissions = any(len({scenario.permissions() for scenario, _ in task}) > 1 for task in tasks.values())
    if scenarios and not tests_permissions:
        builder.agent |= _permissions(scenarios, builder)
    tasks_by_variant: dict[str, set[str]] = defaultdict(set)
    for key, task in tasks.items():
        names = [_name(scenario, place) for scenario, place in task]
        prefix = "-".join(os.path.commonprefix([name.split("-") for name in names]))  # noqa: RUF071
        _add_prompt(prefix.removeprefix("scenario-") or names[0], task, builder)
        for name, (scenario, place) in zip(names, task, strict=True):
            identity = fingerprint(scenario.configuration(), scenario.permissions() if tests_permissions else None)
            if identity not in tasks_by_variant:
                is_baseline = not scenario.configuration() and not tests_permissions
                title = "baseline" if is_baseline else name.removeprefix(f"{prefix}-").removeprefix("scenario-")
                title = unused(title, builder.variants)
                agent = {"agent": _permissions([(scenario, place)], builder)} if tests_permissions else {}
                builder.variants[title] = _variant(title, scenario, place, builder) | agent
            tasks_by_variant[identity].add(key)
    if any(len(keys) < len(tasks) for keys in tasks_by_variant.values()):
        builder.notes.append("Every variant runs on every task, also on those whose scenarios didn't have it.")
    server_tools = [f"mcp__{server.name}" for scenario, _ in scenarios for server in scenario.mcp_servers]
    if server_tools:
        agents = [variant["agent"] for variant in builder.variants.values()] if tests_permissions else [builder.agent]
        for settings in agents:
            settings["allowed_tools"] = list(dict.fromkeys([*settings.get("allowed_tools", ()), *server_tools]))


def _by_task(scenarios: Sequence[Located], builder: ExperimentBuilder) -> dict[str, list[Located]]:
    """Group scenarios by their prompt and files. One with no configuration comes first, as the baseline."""
    tasks: dict[str, list[Located]] = defaultdict(list)
    for scenario, place in sorted(scenarios, key=lambda located: bool(located[0].configuration())):
        files = sorted((file.path, file.content) for file in scenario.workspace_files)
        tasks[fingerprint(scenario.prompt.split(), files)].append((scenario, place))
        builder.note_unknown(place.file.name, scenario, ("createdAt", "updatedAt", "builtIn"))
    return tasks


def _name(scenario: Scenario, place: SourceLocation) -> str:
    """Name a scenario after its id, unless that is a UUID, as it is for those made in claude-test-bench's web page."""
    is_readable = scenario.id and not re.fullmatch(r"[\da-f-]{32,}", scenario.id)
    name = scenario.id if is_readable else scenario.name
    return slug(name or place.file.stem).lower()


def _add_prompt(name: str, task: list[Located], builder: ExperimentBuilder) -> None:
    first, place = task[0]
    overruled = [location.file.name for scenario, location in task if scenario.grading() != first.grading()]
    if overruled:
        builder.notes.append(
            f"{listing(overruled)}: its rubric gives way to that of {place.file.name}, so that all are graded alike."
        )
    caps = {scenario.max_turns or Limits().max_turns for scenario, _ in task}
    if len(caps) > 1:
        builder.notes.append(f"{name}: the scenarios' `maxTurns` differ. All get the highest.")
    prompt = {
        "input": first.prompt,
        "files": {file.path: {"text": file.content} for file in first.workspace_files},
        "limits": {"max_turns": max(caps)} if any(scenario.max_turns for scenario, _ in task) else None,
        "metadata": {"category": first.category} if first.category else None,
    }
    builder.add_prompt(name, prompt | rubric_of(first, first.prompt, place.file.name, builder))


def _permissions(scenarios: Sequence[Located], builder: ExperimentBuilder) -> dict[str, Any]:
    """Merge the scenarios' permissions into an agent's keys."""
    if len({scenario.permissions() for scenario, _ in scenarios}) > 1:
        builder.notes.append(
            "The tasks' permissions differ. All get every tool that any allows, and none that any forbids."
        )
    modes = sorted({scenario.permission_mode for scenario, _ in scenarios})
    agent: dict[str, Any] = {}
    if len(modes) > 1:
        builder.notes.append(f"The tasks' modes differ ({listing(modes)}). All run in acceptEdits.")
    elif "bypassPermissions" in modes:
        builder.notes.append(
            "bypassPermissions became acceptEdits. In bench, that allows edits and sandboxed commands."
        )
    else:
        agent["permission_mode"] = modes[0]
    for key in ("allowed_tools", "disallowed_tools"):
        for rule in dict.fromkeys(rule for scenario, _ in scenarios for rule in getattr(scenario, key)):
            try:
                require_tool(rule)
                agent.setdefault(key, []).append(rule)
            except ValueError:
                builder.notes.append(f"Claude Code has no tool {rule!r}, so it was left out.")
    return agent


def _variant(name: str, scenario: Scenario, place: SourceLocation, builder: ExperimentBuilder) -> dict[str, Any]:
    def text(file: str | None, inline: str) -> str:
        if not file:
            return inline
        path = place.path(file)
        if inline.strip() and not path.is_file():
            builder.notes.append(f"{place.file.name}: {file} is missing, so the scenario's own copy is used.")
            return inline
        builder.notes.append(f"{place.file.name}: {short_path(path)} was copied, so later edits to it won't count.")
        with place.locate_errors():
            return read_text(path)

    variant: dict[str, Any] = {}
    for role, key in (("user", "user_claude_md"), ("project", "claude_md")):
        texts = [text(file.load_from_file, file.content) for file in scenario.claude_md_files if file.role == role]
        if texts:
            variant[key] = builder.add_file(name, f"{role}-instructions", "\n\n".join(texts))
    for key, entries in (("rules", scenario.rules), ("skills", scenario.skills)):
        for entry in entries:
            title = unused(slug(entry.name.removesuffix(".md")), variant.setdefault(key, {}))
            variant[key][title] = builder.add_file(f"{name}/{key}", title, text(entry.load_from_file, entry.content))
    for subagent in scenario.subagents:
        front_matter = _front_matter(subagent, place, builder)
        body = f"---\n{front_matter}---\n{text(subagent.load_from_file, subagent.prompt)}\n"
        title = unused(slug(subagent.name), variant.setdefault("subagents", {}))
        variant["subagents"][title] = builder.add_file(f"{name}/subagents", subagent.name, body)
    for server in scenario.mcp_servers:
        config = {("type" if key == "transport" else key): value for key, value in server.config.items()}
        variant.setdefault("mcp_servers", {})[server.name] = _without_secrets(config, place / server.name, builder)
    return variant


def _front_matter(subagent: Subagent, place: SourceLocation, builder: ExperimentBuilder) -> str:
    fields: dict[str, Any] = {"name": subagent.name, "description": subagent.description}
    fields |= subagent.model_extra or {}
    for key in ("tools", "disallowedTools"):
        if isinstance(fields.get(key), list):
            fields[key] = ", ".join(fields[key])
    public = {key: _without_secrets(value, place, builder) for key, value in fields.items() if value}
    return yaml.safe_dump(public, sort_keys=False)


def _without_secrets(value: Any, place: SourceLocation, builder: ExperimentBuilder) -> Any:
    """Replace each secret in a value with a reference to an environment variable."""
    concealer = Concealer()
    concealed = concealer.settings(value, place)
    if not concealer.found:
        return value

    def variable(placeholder: re.Match[str]) -> str:
        keys = [str(key) for key in concealer.found[placeholder[0]].keys if key not in ("env", "headers")]
        name = as_variable("_".join(keys) or "secret")
        owner = keys[0] if keys else "a subagent"
        builder.notes.append(f"{place.file.name}: a secret of {owner} wasn't copied. Export it as {name}.")
        return f"${{{name}}}"

    return json.loads(PLACEHOLDER.sub(variable, json.dumps(concealed)))
