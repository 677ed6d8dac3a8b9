"""Applying each variant's keys, over those of the variant that it extends."""

import json
import os
import re
from collections.abc import Callable
from functools import partial
from pathlib import Path
from typing import Any, TypeVar

from bench.content.files import Tree, inside_workspace, is_under, overlaid
from bench.content.yaml_reader import SourceLocation, read_claude_json, read_document, validate
from bench.experiment.agent_kinds import merge_agent_keys
from bench.experiment.builtins import require_tool
from bench.experiment.loading.sources import Sources
from bench.experiment.loading.variants.builder import VariantBuilder
from bench.experiment.loading.variants.config_folder import add_config_folder, markdown_files
from bench.experiment.loading.variants.factors import Cell
from bench.experiment.schema.experiment import AgentSpec, ExperimentSpec, McpServer, Sandbox, Source, VariantSpec
from bench.experiment.secrets.concealing import Concealer
from bench.experiment.secrets.placeholders import VARIABLE, checked_env, holds_secret
from bench.instructions.imports import Instruction
from bench.text import suggestion

T = TypeVar("T")
Reader = Callable[[str, Source, SourceLocation], dict[str, Any]]
TEXT_KEYS = ("user_claude_md", "claude_md", "system_prompt", "append_system_prompt")
DELIVERED_AS = {
    "user_claude_md": "config/CLAUDE.md",
    "claude_md": "workspace/CLAUDE.md",
    "rules": "config/rules/{}.md",
    "skills": "config/skills/{}",
    "subagents": "config/agents/{}.md",
    "plugins": "plugins/{}",
}
INSTRUCTION_FILE = re.compile(r"(?:~/\.[\w/.-]+/)?(?:AGENTS|GEMINI|QWEN|CLAUDE)\.md")


class VariantResolver:
    def __init__(self, spec: ExperimentSpec, root: SourceLocation, sources: Sources) -> None:
        self.spec = spec
        self.root = root
        self.sources = sources
        self._builders: dict[str, VariantBuilder] = {}  # of the written variants

    def builder_for(self, cell: Cell) -> VariantBuilder:
        """Start from the cell's written variant, and apply its level of each factor."""
        builder = self._empty_builder() if cell.base is None else self._resolved(cell.base, ()).copy()
        for factor, levels in self.spec.factors.items():
            earlier_setup = builder.setup
            name = cell.levels[factor]
            self._apply(levels[name], builder, self.root / "factors" / factor / name)
            if earlier_setup and levels[name].setup:
                builder.setup = f"(\n{earlier_setup}\n) && (\n{builder.setup}\n)"
        return builder

    def _empty_builder(self) -> VariantBuilder:
        return VariantBuilder(agent=_agent_keys(self.spec.agent, self.root, self.sources.concealer))

    def _resolved(self, name: str, children: tuple[str, ...]) -> VariantBuilder:
        """Resolve a written variant. `children` are the variants that are waiting to extend it."""
        if name in self._builders:
            return self._builders[name]
        spec = self.spec.variants[name]
        location = self.root / "variants" / name
        if spec.extends is None:
            builder = self._empty_builder()
        elif spec.extends not in self.spec.variants:
            fix = suggestion(spec.extends, set(self.spec.variants) - {name})
            raise (location / "extends").error(f"there is no variant {spec.extends!r}. {fix}")
        elif spec.extends in (*children, name):
            raise (location / "extends").error(f"{name!r} ends up extending itself. Remove one `extends`.")
        else:
            builder = self._resolved(spec.extends, (*children, name)).copy()
        self._apply(spec, builder, location)
        self._builders[name] = builder
        return builder

    def _apply(self, spec: VariantSpec, builder: VariantBuilder, location: SourceLocation) -> None:
        given = spec.given()
        self.sources.last_read = set()
        if spec.from_ is not None:
            if self.spec.isolation == "swap":
                raise (location / "from").error("swapping already runs on your own configuration. Remove `from`.")
            folder = self.sources.existing(spec.from_, location / "from")
            add_config_folder(builder, folder, self.sources, location / "from")
        builder.agent = merge_agent_keys(builder.agent, _agent_keys(spec.agent, location, self.sources.concealer))
        builder.group = given.get("group", builder.group)
        if "setup" in given:
            builder.setup = spec.setup and self.sources.concealer.command(spec.setup, location / "setup")
        builder.project_config = given.get("project_config", builder.project_config)
        builder.env |= checked_env(spec.env, location / "env")
        builder.drops |= {name: location / "drop_sections" / index for index, name in enumerate(spec.drop_sections)}
        for key in TEXT_KEYS:
            if key in given:
                self._text(key, given[key], builder, location / key)

        readers: dict[str, Reader] = {
            "rules": self._rules,
            "skills": self._skills,
            "subagents": self._subagents,
            "plugins": self._plugins,
        }
        for key, reader in readers.items():
            if key in given:
                read = partial(self._named, reader, key, builder)
                setattr(builder, key, _merged(getattr(builder, key), given[key], location / key, read))
        if "settings" in given:
            self._settings(spec.settings, builder, location / "settings")
        if "mcp_servers" in given:
            self._mcp_servers(spec.mcp_servers, builder, location / "mcp_servers")
        if spec.patch:
            builder.patches = builder.patches + self.sources.patches(spec.patch, location / "patch")
        elif "patch" in given:
            builder.patches = []
        self.sources.configuration |= self.sources.last_read
        self._files(spec.files, builder, location / "files")

    def _text(self, key: str, source: Source | None, builder: VariantBuilder, location: SourceLocation) -> None:
        builder.texts.pop(key, None)
        if source is not None:
            builder.texts[key] = self.sources.instruction(source, location)
            builder.named[str(location)] = [DELIVERED_AS[key]] if key in DELIVERED_AS else []

    def _named(
        self, read: Reader, key: str, builder: VariantBuilder, name: str, source: Source, location: SourceLocation
    ) -> dict[str, Any]:
        """Read one entry, and record that the user asked for it by name, and where its files are."""
        entries = read(name, source, location)
        paths = {DELIVERED_AS[key].format(inner): inner for inner in entries}
        builder.named[str(location)] = list(paths)
        builder.optional -= paths.keys()
        if not source.path:
            return entries
        origin = location.path(source.path)
        if origin.name == "SKILL.md":
            origin = origin.parent
        is_one_entry = key == "plugins" or (origin / "SKILL.md").exists() or not origin.is_dir()
        for path, inner in paths.items():
            suffix = ".md" if path.endswith(".md") else ""
            builder.origins[path] = origin if is_one_entry else origin / f"{inner}{suffix}"
        return entries

    def _markdown(self, name: str, source: Source, location: SourceLocation) -> dict[str, Source]:
        """List one Markdown text or file, or every one in a folder, by name."""
        source = self.sources.on_disk(source, location)
        path = self.sources.existing(source.path, location, could_be_text=True) if source.path else None
        if path is None or not path.is_dir():
            return {name.removesuffix(".md"): source}
        files = markdown_files(path)
        if not files:
            raise location.error("this folder holds no .md files. Check the path.")
        return {inner: Source(path=str(file)) for inner, file in files.items()}

    def _rules(self, name: str, source: Source, location: SourceLocation) -> dict[str, Instruction]:
        rules = self._markdown(name, source, location)
        return {key: self.sources.instruction(rule, location) for key, rule in rules.items()}

    def _subagents(self, name: str, source: Source, location: SourceLocation) -> dict[str, Tree]:
        trees = {}
        for key, subagent in self._markdown(name, source, location).items():
            if self.sources.instruction(subagent, location).text.startswith("---"):
                trees[key] = self.sources.tree(f"agents/{key}.md", subagent, location)
        if not trees:
            raise location.error(
                "Claude Code ignores a subagent without `name` and `description` front matter. Add them."
            )
        return trees

    def _skills(self, name: str, source: Source, location: SourceLocation) -> dict[str, Tree]:
        source = self.sources.on_disk(source, location)
        path = self.sources.existing(source.path, location, could_be_text=True) if source.path else None
        if path and path.name == "SKILL.md":
            path = path.parent
            if name == "SKILL.md":
                name = path.name
        if path is None or path.is_file():
            name = name.removesuffix(".md")
            return {name: self.sources.tree(f"skills/{name}/SKILL.md", source, location)}
        folders = {file.parent.name: file.parent for file in sorted(path.glob("*/SKILL.md"))}
        if (path / "SKILL.md").is_file():
            folders = {name: path}
        if not folders:
            raise location.error("neither this folder nor those in it hold a SKILL.md. Name a skill's folder.")
        return {
            key: self.sources.tree(f"skills/{key}", Source(path=str(folder)), location)
            for key, folder in folders.items()
        }

    def _plugins(self, name: str, source: Source, location: SourceLocation) -> dict[str, Tree]:
        source = self.sources.on_disk(source, location)
        path = self.sources.existing(source.path, location) if source.path else None
        if path is None or not path.is_dir():
            raise location.error("a plugin is a folder. Give its path.")
        with location.locate_errors():
            return {name: self.sources.folder(path)}

    def _mapping(self, value: dict[str, Any] | str, location: SourceLocation) -> tuple[dict[str, Any], SourceLocation]:
        """Return a mapping and its location, whether it is written in place or in a file."""
        if isinstance(value, dict):
            return value, location
        path = self.sources.existing(value, location)
        if path.suffix == ".json":
            return read_claude_json(path), SourceLocation(path)
        data, location = read_document(path)
        if not isinstance(data, dict):
            raise location.error("expected a mapping here. Write `key: value` pairs.")
        return data, location

    def _settings(self, value: dict[str, Any] | str | None, builder: VariantBuilder, location: SourceLocation) -> None:
        if value is None:
            builder.settings = {}
            return
        settings, location = self._mapping(value, location)
        builder.optional.discard("settings")
        if isinstance(value, str):
            builder.origins["config/settings.json"] = location.file
        else:  # each entry is named, and none may be skipped
            builder.named[str(location)] = [f"settings/{key}" for key in settings]
        builder.add_settings(json.loads(json.dumps(self.sources.concealer.settings(settings, location))))

    def _mcp_servers(
        self, value: dict[str, Any] | str | None, builder: VariantBuilder, location: SourceLocation
    ) -> None:
        if not value:
            builder.mcp_servers = {}
            return
        servers, location = self._mapping(value, location)
        if "mcpServers" in servers:
            servers = servers["mcpServers"]
            location /= "mcpServers"
        for name, server in servers.items():
            if server is None:
                _remove(builder.mcp_servers, name, location / name)
                continue
            config = validate(McpServer, server, location / name).model_dump(exclude_defaults=True)
            if "command" in config:  # servers start in the workspace, where the experiment's files are not
                config["args"] = [_absolute_if_file(word, location) for word in config.get("args", [])]
                if "/" in config["command"]:
                    config["command"] = _absolute_if_file(config["command"], location)
            builder.optional.discard(f"mcp_servers/{name}")
            builder.mcp_servers[name] = self.sources.concealer.settings(config, location / name)

    def _files(self, files: dict[str, Source | None], builder: VariantBuilder, location: SourceLocation) -> None:
        is_acp = builder.agent.get("kind") == "acp"
        for name, source in files.items():
            path = os.path.normpath(name)
            builder.named_instructions = {
                key: instruction for key, instruction in builder.named_instructions.items() if not is_under(key, path)
            }
            if source and INSTRUCTION_FILE.fullmatch(path):
                self.sources.last_read = set()
                builder.named_instructions[path] = self.sources.instruction(source, location / name)
                if is_acp:
                    self.sources.configuration |= self.sources.last_read
            if is_acp and name.startswith("~/"):
                tree = self.sources.overlay({f"home/{name[2:]}": source}, location, for_workspace=False)
                builder.other_config = overlaid(builder.other_config, tree)
            elif self.spec.isolation == "swap" and name.startswith(("~/", "/")):
                target = str(location.path(name))
                if source is None:
                    builder.elsewhere[target] = None
                else:
                    builder.elsewhere |= self.sources.tree(target, source, location / name)
            else:
                self._workspace_file(name, source, builder, location)

    def _workspace_file(
        self, name: str, source: Source | None, builder: VariantBuilder, location: SourceLocation
    ) -> None:
        overlay = self.sources.overlay({name: source}, location)
        if source is None:
            [removed] = overlay
            inherited = {path: file for path, file in builder.files.items() if is_under(path, removed)}
            if not any(inherited.values()):  # then it must be a workspace's file
                builder.removals[removed] = location / name
            builder.files = {path: file for path, file in builder.files.items() if path not in inherited}
        builder.files = builder.files | overlay


def _agent_keys(spec: AgentSpec, location: SourceLocation, concealer: Concealer) -> dict[str, Any]:
    """Return the agent keys that are given, with paths made absolute and secrets concealed."""
    keys = spec.given()
    for key in ("tools", "allowed_tools", "disallowed_tools"):
        for index, rule in enumerate(keys.get(key) or ()):
            with (location / "agent" / key / index).locate_errors():
                require_tool(rule)
    if spec.command:  # it starts in the workspace, where the experiment's files are not
        program, *arguments = concealer.words(spec.command, location / "agent" / "command")
        keys["command"] = [_absolute_if_file(program, location) if "/" in program else program]
        keys["command"] += [_absolute_if_file(word, location) for word in arguments]
    if spec.arguments:
        keys["arguments"] = concealer.words(spec.arguments, location / "agent" / "arguments")
    for name, value in spec.env.items():
        if holds_secret(name, value) and not VARIABLE.search(value):
            raise (location / "agent" / "env" / name).error(
                f"keys never go in this file. Export it, and write ${{{name}}}."
            )
    if isinstance(spec.sandbox, Sandbox):
        read = [str(location.path(name)) for name in spec.sandbox.read]
        write = [str(location.path(name)) for name in spec.sandbox.write]
        hide = [str(location.path(name)) for name in spec.sandbox.hide]
        keys["sandbox"] = Sandbox(read=read, write=write, network=spec.sandbox.network, hide=hide)
    return keys


def _merged(
    inherited: dict[str, T],
    value: Any,
    location: SourceLocation,
    read: Callable[[str, Source, SourceLocation], dict[str, T]],
) -> dict[str, T]:
    """Combine inherited entries with a variant's own. A mapping adds, null removes, and a list replaces them all."""
    result = dict(inherited) if isinstance(value, dict) and value else {}
    written = value if isinstance(value, dict) else dict(enumerate(value or []))
    for key, source in written.items():
        if source is None:
            _remove(result, str(key), location / key)
            continue
        with (location / key).locate_errors():
            name = inside_workspace(_entry_name(key, source, location))
        entries = read(name, source, location / key)
        repeated = entries.keys() & result.keys()
        if repeated and isinstance(key, int):
            raise (location / key).error(f"two entries are called {min(repeated)!r}. Name them in a mapping instead.")
        result |= entries
    return result


def _entry_name(key: str | int, source: Source, location: SourceLocation) -> str:
    """Name an entry by its key in a mapping. In a list, use its file's name, or else its position."""
    if isinstance(key, str):
        return key
    return location.path(source.path).name if source.path else f"item-{key + 1}"


def _remove(entries: dict[str, Any], name: str, location: SourceLocation) -> None:
    if entries.pop(name, None) is None:
        raise location.error(f"there is no {name!r} to remove. {suggestion(name, entries)}")


def _absolute_if_file(word: str, location: SourceLocation) -> str:
    path: Path = location.path(word)
    return str(path) if os.path.isfile(path) else word  # noqa: PTH113  (never raises)
