"""`from: ~/.claude`: a variant made of a whole config folder, less credentials and history."""

from pathlib import Path
from typing import Any

from bench.content.yaml_reader import SourceLocation, read_claude_json
from bench.errors import InputError
from bench.experiment.loading.sources import Sources
from bench.experiment.loading.variants.builder import VariantBuilder
from bench.experiment.loading.variants.config_files import ALWAYS_FROZEN, frozen_copy
from bench.experiment.loading.variants.installed_plugins import add_enabled_plugins
from bench.experiment.schema.experiment import Source
from bench.instructions.imports import Instruction

OVERRIDDEN_SETTINGS = {"model": "agent.model decides", "statusLine": "runs have no terminal"}


def add_config_folder(builder: VariantBuilder, folder: Path, sources: Sources, location: SourceLocation) -> None:
    """Take the folder's files as they are. Claude Code is asked later which of them it loads."""
    if not folder.is_dir():
        raise location.error("this isn't a folder. Name a config folder, such as ~/.claude.")
    builder.config_folder = folder
    builder.origins["config"] = folder
    if (folder / "CLAUDE.md").is_file():
        builder.texts["user_claude_md"] = sources.instruction(Source(path=str(folder / "CLAUDE.md")), location)
    with location.locate_errors():
        _add_files(builder, folder, sources)

    settings, settings_location = _read(folder / "settings.json", builder)
    settings = sources.concealer.settings(settings, settings_location)
    with location.locate_errors():
        add_enabled_plugins(builder, folder, settings.pop("enabledPlugins", None), sources)
    settings.pop("extraKnownMarketplaces", None)  # or each run would download them again
    for key, reason in OVERRIDDEN_SETTINGS.items():
        if settings.pop(key, None) is not None:
            builder.left_out.append(f"the setting {key} ({reason})")
    builder.add_settings(settings)
    builder.optional.add("settings")

    # The default folder keeps its user-scope MCP servers beside it; any other, inside.
    is_beside = folder.name == ".claude" and not (folder / ".claude.json").exists()
    state, state_location = _read((folder.parent if is_beside else folder) / ".claude.json", builder)
    servers = sources.concealer.settings(state.get("mcpServers") or {}, state_location / "mcpServers")
    builder.mcp_servers |= servers
    builder.optional |= {f"mcp_servers/{name}" for name in servers}
    builder.origins["mcp_servers"] = state_location.file


def _add_files(builder: VariantBuilder, folder: Path, sources: Sources) -> None:
    for name, path in markdown_files(folder / "rules").items():
        sources.paths.add(path)
        builder.rules[name] = Instruction.read(path)
    for name, path in markdown_files(folder / "agents").items():
        builder.subagents[name] = frozen_copy(path, f"agents/{name}.md", builder, sources)
    for path in sorted(folder.glob("skills/[!.]*")):
        if path.exists():
            builder.skills[path.name] = frozen_copy(path, f"skills/{path.name}", builder, sources)
        else:
            builder.left_out.append(f"skills/{path.name} (a link to nothing)")
    for name in ALWAYS_FROZEN:
        if (folder / name).exists():
            builder.other_config |= frozen_copy(folder / name, name, builder, sources)
    for name in ("rules", "agents"):  # their scripts and data
        if (folder / name).is_dir():
            tree = frozen_copy(folder / name, name, builder, sources)
            others = {path: file for path, file in tree.items() if not path.endswith(".md") and file.kind != "link"}
            builder.other_config |= others


def markdown_files(folder: Path) -> dict[str, Path]:
    """Find the Markdown files below a folder, through links too. Returns each by its path without the suffix."""
    if not folder.is_dir():
        return {}
    files: dict[str, Path] = {}
    for path in sorted(folder.iterdir()):
        if path.is_dir() and not folder.resolve().is_relative_to(path.resolve()):
            files |= {f"{path.name}/{name}": inner for name, inner in markdown_files(path).items()}
        elif path.suffix == ".md" and path.is_file():
            files[path.stem] = path
    return files


def _read(path: Path, builder: VariantBuilder) -> tuple[dict[str, Any], SourceLocation]:
    try:
        return read_claude_json(path), SourceLocation(path)
    except InputError as error:
        builder.notes.append(f"Claude Code ignores a file that it can't read: {str(error).rstrip('.')}")
        return {}, SourceLocation(path)
