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
    def __init__(self, spec: ExperimentSpec, place: SourceLocation, sources: Sources) -> None:
        self.spec, self.root, self.sources = spec, place, sources
        self.drafts: dict[str, VariantBuilder] = {}

    def draft_of(self, cell: Cell) -> VariantBuilder:
        bare = cell.base is None
        draft = self._bare_draft() if bare else self._draft(cell.base or "", ()).copy()
        for factor, levels in self.spec.factors.items():
            earlier, level = draft.setup, levels[cell.levels[factor]]
            self._apply(level, draft, self.root / "factors" / factor / cell.levels[factor])
            if earlier and level.setup:
                draft.setup = f"(\n{earlier}\n) && (\n{draft.setup}\n)"
        return draft

    def _bare_draft(self) -> VariantBuilder:
        return VariantBuilder(agent=_agent_keys(self.spec.agent, self.root, self.sources.concealer))

    def _draft(self, name: str, children: tuple[str, ...]) -> VariantBuilder:
        if name in self.drafts:
            return self.drafts[name]
        spec, place = self.spec.variants[name], self.root / "variants" / name
        if spec.extends is None:
            draft = self._bare_draft()
        elif spec.extends not in self.spec.variants:
            fix = suggestion(spec.extends, set(self.spec.variants) - {name})
            raise (place / "extends").error(f"there is no variant {spec.extends!r}. {fix}")
        elif spec.extends in (*children, name):
            raise (place / "extends").error(f"{name!r} ends up extending itself. Break the circle.")
        else:
            draft = self._draft(spec.extends, (*children, name)).copy()
        self._apply(spec, draft, place)
        self.drafts[name] = draft
        return draft

    def _apply(self, spec: VariantSpec, draft: VariantBuilder, place: SourceLocation) -> None:
        given, self.sources.last_read = spec.given(), set()
        if spec.from_ is not None:
            if self.spec.isolation == "swap":
                raise (place / "from").error("swapping already runs on your own configuration. Remove `from`.")
            add_config_folder(draft, self.sources.existing(spec.from_, place / "from"), self.sources, place / "from")
        draft.agent = merge_agent_keys(draft.agent, _agent_keys(spec.agent, place, self.sources.concealer))
        draft.group = given.get("group", draft.group)
        if "setup" in given:
            draft.setup = spec.setup and self.sources.concealer.command(spec.setup, place / "setup")
        draft.project_config = given.get("project_config", draft.project_config)
        draft.env |= checked_env(spec.env, place / "env")
        draft.drops |= {name: place / "drop_sections" / index for index, name in enumerate(spec.drop_sections)}
        for key in (key for key in TEXT_KEYS if key in given):
            draft.texts.pop(key, None)
            if given[key] is not None:
                draft.texts[key] = self.sources.instruction(given[key], place / key)
                draft.named[str(place / key)] = [DELIVERED_AS[key]] if key in DELIVERED_AS else []

        readers: dict[str, Reader] = {
            "rules": self._rules,
            "skills": self._skills,
            "subagents": self._subagents,
            "plugins": self._plugins,
        }
        for key in (key for key in readers if key in given):
            read = partial(self._named, readers[key], key, draft)
            setattr(draft, key, _merged(getattr(draft, key), given[key], place / key, read))
        if "settings" in given:
            self._settings(spec.settings, draft, place / "settings")
        if "mcp_servers" in given:
            self._mcp_servers(spec.mcp_servers, draft, place / "mcp_servers")
        if "patch" in given:
            draft.patches = draft.patches + self.sources.patches(spec.patch, place / "patch") if spec.patch else []
        self.sources.configuration |= self.sources.last_read
        self._files(spec.files, draft, place / "files")

    def _named(
        self, read: Reader, key: str, draft: VariantBuilder, name: str, source: Source, place: SourceLocation
    ) -> dict[str, Any]:
        """Read one entry, and record that the user asked for it by name, and where its files are."""
        entries = read(name, source, place)
        paths = {DELIVERED_AS[key].format(inner): inner for inner in entries}
        draft.named[str(place)] = list(paths)
        draft.optional -= paths.keys()
        if source.path:
            own = place.path(source.path)
            own = own.parent if own.name == "SKILL.md" else own
            for path, inner in paths.items():
                within = own / f"{inner}{'.md' if path.endswith('.md') else ''}"
                is_whole = key == "plugins" or (own / "SKILL.md").exists() or not own.is_dir()
                draft.origins[path] = own if is_whole else within
        return entries

    def _markdown(self, name: str, source: Source, place: SourceLocation) -> dict[str, Source]:
        """One Markdown file, or every one in a folder."""
        source = self.sources.on_disk(source, place)
        if source.path is None or not (path := self.sources.existing(source.path, place, could_be_text=True)).is_dir():
            return {name.removesuffix(".md"): source}
        if not (files := markdown_files(path)):
            raise place.error("this folder holds no .md files. Check the path.")
        return {inner: Source(path=str(file)) for inner, file in files.items()}

    def _rules(self, name: str, source: Source, place: SourceLocation) -> dict[str, Instruction]:
        return {key: self.sources.instruction(one, place) for key, one in self._markdown(name, source, place).items()}

    def _subagents(self, name: str, source: Source, place: SourceLocation) -> dict[str, Tree]:
        trees = {}
        for key, one in self._markdown(name, source, place).items():
            if self.sources.instruction(one, place).text.startswith("---"):
                trees[key] = self.sources.tree(f"agents/{key}.md", one, place)
        if not trees:
            raise place.error("Claude Code ignores a subagent without `name` and `description` front matter. Add them.")
        return trees

    def _skills(self, name: str, source: Source, place: SourceLocation) -> dict[str, Tree]:
        source = self.sources.on_disk(source, place)
        path = self.sources.existing(source.path, place, could_be_text=True) if source.path else None
        if path and path.name == "SKILL.md":
            path, name = path.parent, path.parent.name if name == "SKILL.md" else name
        if path is None or path.is_file():
            name = name.removesuffix(".md")
            return {name: self.sources.tree(f"skills/{name}/SKILL.md", source, place)}
        folders = {file.parent.name: file.parent for file in sorted(path.glob("*/SKILL.md"))}
        if (path / "SKILL.md").is_file():
            folders = {name: path}
        if not folders:
            raise place.error("neither this folder nor those in it hold a SKILL.md. Name a skill's folder.")
        return {key: self.sources.tree(f"skills/{key}", Source(path=str(one)), place) for key, one in folders.items()}

    def _plugins(self, name: str, source: Source, place: SourceLocation) -> dict[str, Tree]:
        source = self.sources.on_disk(source, place)
        if source.path is None or not (path := self.sources.existing(source.path, place)).is_dir():
            raise place.error("a plugin is a folder. Give its path.")
        with place.locate_errors():
            return {name: self.sources.folder(path)}

    def _mapping(self, value: dict[str, Any] | str, place: SourceLocation) -> tuple[dict[str, Any], SourceLocation]:
        if isinstance(value, dict):
            return value, place
        path = self.sources.existing(value, place)
        data, place = (read_claude_json(path), SourceLocation(path)) if path.suffix == ".json" else read_document(path)
        if not isinstance(data, dict):
            raise place.error("expected a mapping here. Write `key: value` pairs.")
        return data, place

    def _settings(self, value: dict[str, Any] | str | None, draft: VariantBuilder, place: SourceLocation) -> None:
        if value is None:
            draft.settings = {}
            return
        settings, place = self._mapping(value, place)
        draft.optional.discard("settings")
        if isinstance(value, str):
            draft.origins["config/settings.json"] = place.file
        else:  # each entry is named, and none may be skipped
            draft.named[str(place)] = [f"settings/{key}" for key in settings]
        draft.add_settings(json.loads(json.dumps(self.sources.concealer.settings(settings, place))))

    def _mcp_servers(self, value: dict[str, Any] | str | None, draft: VariantBuilder, place: SourceLocation) -> None:
        if not value:
            draft.mcp_servers = {}
            return
        servers, place = self._mapping(value, place)
        if "mcpServers" in servers:
            servers, place = servers["mcpServers"], place / "mcpServers"
        for name, server in servers.items():
            if server is None:
                _remove(draft.mcp_servers, name, place / name)
                continue
            config = validate(McpServer, server, place / name).model_dump(exclude_defaults=True)
            if "command" in config:  # servers start in the workspace, where the experiment's files are not
                config["args"] = [_absolute_if_file(word, place) for word in config.get("args", [])]
                if "/" in config["command"]:
                    config["command"] = _absolute_if_file(config["command"], place)
            draft.optional.discard(f"mcp_servers/{name}")
            draft.mcp_servers[name] = self.sources.concealer.settings(config, place / name)

    def _files(self, files: dict[str, Source | None], draft: VariantBuilder, place: SourceLocation) -> None:
        for name, source in files.items():
            path = os.path.normpath(name)
            draft.named_instructions = {
                key: one for key, one in draft.named_instructions.items() if not is_under(key, path)
            }
            if source and INSTRUCTION_FILE.fullmatch(path):
                self.sources.last_read = set()
                draft.named_instructions[path] = self.sources.instruction(source, place / name)
                self.sources.configuration |= self.sources.last_read if draft.agent.get("kind") == "acp" else set()
            if draft.agent.get("kind") == "acp" and name.startswith("~/"):
                tree = self.sources.overlay({f"home/{name[2:]}": source}, place, for_workspace=False)
                draft.other_config = overlaid(draft.other_config, tree)
            elif self.spec.isolation == "swap" and name.startswith(("~/", "/")):
                target = str(place.path(name))
                draft.elsewhere |= {target: None} if source is None else self.sources.tree(target, source, place / name)
            else:
                added = self.sources.overlay({name: source}, place)
                gone = [path for path, file in added.items() if file is None]
                kept = {path: file for path, file in draft.files.items() if not any(is_under(path, g) for g in gone)}
                if gone and not any(draft.files[path] for path in draft.files.keys() - kept.keys()):
                    draft.removals[gone[0]] = place / name
                draft.files = kept | added


def _agent_keys(spec: AgentSpec, place: SourceLocation, concealer: Concealer) -> dict[str, Any]:
    keys = spec.given()
    for key in ("tools", "allowed_tools", "disallowed_tools"):
        for index, rule in enumerate(keys.get(key) or ()):
            with (place / "agent" / key / index).locate_errors():
                require_tool(rule)
    if spec.command:  # it starts in the workspace, where the experiment's files are not
        program, *arguments = concealer.words(spec.command, place / "agent" / "command")
        keys["command"] = [_absolute_if_file(program, place) if "/" in program else program]
        keys["command"] += [_absolute_if_file(word, place) for word in arguments]
    if spec.arguments:
        keys["arguments"] = concealer.words(spec.arguments, place / "agent" / "arguments")
    for name, value in spec.env.items():
        if holds_secret(name, value) and not VARIABLE.search(value):
            raise (place / "agent" / "env" / name).error(
                f"keys never go in this file. Export it, and write ${{{name}}}."
            )
    if isinstance(wider := spec.sandbox, Sandbox):
        read, write = ([str(place.path(name)) for name in names] for names in (wider.read, wider.write))
        keys["sandbox"] = Sandbox(read=read, write=write, network=wider.network)
    return keys


def _merged(
    inherited: dict[str, T],
    value: Any,
    place: SourceLocation,
    read: Callable[[str, Source, SourceLocation], dict[str, T]],
) -> dict[str, T]:
    """A mapping adds to the inherited entries, and null removes one; a list replaces them all."""
    result = dict(inherited) if isinstance(value, dict) and value else {}
    for key, source in value.items() if isinstance(value, dict) else enumerate(value or []):
        if source is None:
            _remove(result, str(key), place / key)
            continue
        name = key if isinstance(key, str) else place.path(source.path).name if source.path else f"item-{key + 1}"
        with (place / key).locate_errors():
            name = inside_workspace(name)
        entries = read(name, source, place / key)
        if isinstance(key, int) and (twice := entries.keys() & result.keys()):
            raise (place / key).error(f"two entries are called {min(twice)!r}. Name them in a mapping instead.")
        result |= entries
    return result


def _remove(entries: dict[str, Any], name: str, place: SourceLocation) -> None:
    if entries.pop(name, None) is None:
        raise place.error(f"there is no {name!r} to remove. {suggestion(name, entries)}")


def _absolute_if_file(word: str, place: SourceLocation) -> str:
    path: Path = place.path(word)
    return str(path) if os.path.isfile(path) else word  # noqa: PTH113  (never raises)
