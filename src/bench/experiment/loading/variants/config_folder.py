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


def add_config_folder(draft: VariantBuilder, folder: Path, sources: Sources, place: SourceLocation) -> None:
    """Take the folder's files as they are. Claude Code is asked later which of them it loads."""
    if not folder.is_dir():
        raise place.error("this isn't a folder. Name a config folder, such as ~/.claude.")
    draft.config_folder = folder
    draft.origins["config"] = folder
    if (folder / "CLAUDE.md").is_file():
        draft.texts["user_claude_md"] = sources.instruction(Source(path=str(folder / "CLAUDE.md")), place)
    with place.locate_errors():
        _add_files(draft, folder, sources)

    settings, settings_place = _read(folder / "settings.json", draft)
    settings = sources.concealer.settings(settings, settings_place)
    with place.locate_errors():
        add_enabled_plugins(draft, folder, settings.pop("enabledPlugins", None), sources)
    settings.pop("extraKnownMarketplaces", None)  # or each run would download them again
    for key, reason in OVERRIDDEN_SETTINGS.items():
        if settings.pop(key, None) is not None:
            draft.left_out.append(f"the setting {key} ({reason})")
    draft.add_settings(settings)
    draft.optional.add("settings")

    # The default folder keeps its user-scope MCP servers beside it; any other, inside.
    beside = folder.name == ".claude" and not (folder / ".claude.json").exists()
    state, state_place = _read((folder.parent if beside else folder) / ".claude.json", draft)
    servers = sources.concealer.settings(state.get("mcpServers") or {}, state_place / "mcpServers")
    draft.mcp_servers |= servers
    draft.optional |= {f"mcp_servers/{name}" for name in servers}
    draft.origins["mcp_servers"] = state_place.file


def _add_files(draft: VariantBuilder, folder: Path, sources: Sources) -> None:
    for name, path in markdown_files(folder / "rules").items():
        sources.paths.add(path)
        draft.rules[name] = Instruction.read(path)
    for name, path in markdown_files(folder / "agents").items():
        draft.subagents[name] = frozen_copy(path, f"agents/{name}.md", draft, sources)
    for path in sorted(folder.glob("skills/[!.]*")):
        if path.exists():
            draft.skills[path.name] = frozen_copy(path, f"skills/{path.name}", draft, sources)
        else:
            draft.left_out.append(f"skills/{path.name} (a link to nothing)")
    for name in ALWAYS_FROZEN:
        if (folder / name).exists():
            draft.other_config |= frozen_copy(folder / name, name, draft, sources)
    for name in ("rules", "agents"):  # their scripts and data
        if (folder / name).is_dir():
            tree = frozen_copy(folder / name, name, draft, sources)
            others = {path: file for path, file in tree.items() if not path.endswith(".md") and file.kind != "link"}
            draft.other_config |= others


def markdown_files(folder: Path) -> dict[str, Path]:
    """The Markdown files below a folder, by their path without the suffix, through links too."""
    found: dict[str, Path] = {}
    for path in sorted(folder.iterdir()) if folder.is_dir() else ():
        if path.is_dir() and not folder.resolve().is_relative_to(path.resolve()):
            found |= {f"{path.name}/{name}": inner for name, inner in markdown_files(path).items()}
        elif path.suffix == ".md" and path.is_file():
            found[path.stem] = path
    return found


def _read(path: Path, draft: VariantBuilder) -> tuple[dict[str, Any], SourceLocation]:
    try:
        return read_claude_json(path), SourceLocation(path)
    except InputError as error:
        draft.notes.append(f"Claude Code ignores a file that it can't read: {str(error).rstrip('.')}")
        return {}, SourceLocation(path)
