"""Making a variant's config folder work as the user's does, with no path that leads back to live files."""

import json
import os
import re
from pathlib import Path

from bench.content.files import Tree, digest_of, locate, user_config_folder
from bench.experiment.loading.sources import Sources
from bench.experiment.loading.variants.builder import VariantBuilder
from bench.experiment.loading.variants.config_files import frozen_copy, referenced_files, texts_of
from bench.instructions import markdown
from bench.instructions.config_paths import in_config_folder, redirected_settings, redirects_for
from bench.text import slug

SKILL_OR_COMMAND = re.compile(r"skills/[^/]+/SKILL\.md|commands/.*\.md")


def self_contained(
    config: Tree, other_texts: list[str], builder: VariantBuilder, sources: Sources
) -> tuple[Tree, dict[str, str]]:
    """Add the files that the variant refers to, and find the paths that must lead to those copies."""
    contents = sources.contents
    folder = builder.config_folder or user_config_folder()
    moved = _linked_from_elsewhere(config, builder, folder)
    for path, source in _mentioned_files(config, folder, sources).items():
        config = frozen_copy(source, path, builder, sources) | config
        moved[path] = source
    texts = [text for tree in (config, *builder.plugins.values()) for text in texts_of(tree, contents)]
    settings = json.dumps([builder.settings, builder.mcp_servers], ensure_ascii=False).replace('\\"', '"')
    needed = referenced_files([*texts, *other_texts, settings], builder, sources)
    builder.settings = redirected_settings(builder.settings, folder, moved)
    builder.mcp_servers = redirected_settings(builder.mcp_servers, folder, moved)
    return needed | config, redirects_for([*texts, *texts_of(needed, contents)], folder, moved)


def links_for_duplicates(config: Tree, builder: VariantBuilder, sources: Sources) -> Tree:
    """Link skills and commands that are one file to each other, so that Claude Code lists them once here too."""
    first_by_origin: dict[Path, str] = {}
    links: Tree = {}
    for path, file in config.items():
        if file.kind == "link" or not SKILL_OR_COMMAND.fullmatch(path):
            continue
        origin = _origin(path, builder)
        if origin is None:
            continue
        first = first_by_origin.setdefault(origin, path)
        if first != path and config[first] == file:
            links[path] = sources.contents.add_link(os.path.relpath(first, Path(path).parent))
    return links


def _origin(path: str, builder: VariantBuilder) -> Path | None:
    """Find the real file behind one in the variant's config folder."""
    file = Path("config", path)
    for parent in file.parents:
        if str(parent) in builder.origins:
            return (builder.origins[str(parent)] / file.relative_to(parent)).resolve()
    return None


def _linked_from_elsewhere(config: Tree, builder: VariantBuilder, folder: Path) -> dict[str, Path]:
    """Find the skills and folders whose real files lie outside the config folder, as in a dotfiles repository."""
    names = set()
    for path in config:
        depth = 2 if path.startswith("skills/") else 1
        names.add("/".join(path.split("/")[:depth]))
    if builder.config_folder:
        names |= {entry.name for entry in folder.iterdir() if entry.is_symlink() and entry.is_dir()}
    linked = {}
    for name in sorted(names):
        is_used = builder.config_folder or f"config/{name}" in builder.origins
        if is_used and (folder / name).is_symlink():
            real = (folder / name).resolve()
            if not Path.home().is_relative_to(real):
                linked[name] = real
    return linked


def _mentioned_files(config: Tree, folder: Path, sources: Sources) -> dict[str, Path]:
    """Find the files outside the config folder that a skill or command attaches with @, and name their copies."""
    skills_and_commands = {path: file for path, file in config.items() if SKILL_OR_COMMAND.fullmatch(path)}
    texts = texts_of(skills_and_commands, sources.contents)
    names = {name for text in texts for name in markdown.imports(text) if name.startswith(("~/", "/"))}
    paths = (locate(markdown.unescaped(name), folder) for name in sorted(names))
    outside = [path for path in paths if os.path.isfile(path) and not in_config_folder(path, folder)]  # noqa: PTH113
    return {f"imports/{digest_of(bytes(path))[:6]}-{slug(path.name)}": path for path in outside}
