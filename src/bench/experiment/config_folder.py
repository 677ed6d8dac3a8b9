"""`from: ~/.claude`: a variant made of a whole config folder, less credentials and history."""

import json
import re
from pathlib import Path
from typing import Any

from bench.experiment.document import Place, read_document
from bench.experiment.draft import CONFIG_FOLDER, Draft
from bench.experiment.files import MB, Tree
from bench.experiment.instructions import Instruction
from bench.experiment.schema.experiment import Source
from bench.experiment.secrets import conceal
from bench.experiment.sources import Sources
from bench.words import listing, slug

COPIED = ("commands", "output-styles", "hooks")
UNDERSTOOD = {"CLAUDE.md", "rules", "skills", "agents", "settings.json", "plugins", ".claude.json", *COPIED}
NEVER_COPIED = {".credentials.json", "history.jsonl", "projects", "backups", "sessions", "file-history", "debug"}
OVERRIDDEN_SETTINGS = {"model": "agent.model decides", "statusLine": "runs have no terminal"}


def add_config_folder(draft: Draft, folder: Path, sources: Sources, place: Place) -> None:
    if not folder.is_dir():
        raise place.error("this isn't a folder. Name a config folder, such as ~/.claude.")

    def tree(path: Path, target: str) -> Tree:
        return sources.tree(target, Source(path=str(path)), place)

    if (main := folder / "CLAUDE.md").is_file():
        draft.texts["user_claude_md"] = sources.instruction(Source(path=str(main)), place)
    with place.blamed():
        draft.rules |= {name: Instruction.read(path) for name, path in markdown_files(folder / "rules").items()}
    for name, path in markdown_files(folder / "agents").items():
        draft.subagents[name] = tree(path, f"agents/{name}.md")
    for path in sorted(folder.glob("skills/*/SKILL.md")):
        draft.skills[path.parent.name] = tree(path.parent, f"skills/{path.parent.name}")

    settings, settings_place = _read(folder / "settings.json")
    settings = conceal(settings, settings_place, sources.secrets)
    for name, installed in enabled_plugins(folder).items():
        if installed is None:
            draft.left_out.append(f"the plugin {name} (enabled, but not installed in that folder)")
            continue
        with place.blamed():
            draft.plugins[slug(name.partition("@")[0])] = sources.folder(installed)
    for key in ("enabledPlugins", "extraKnownMarketplaces"):  # or each run would install them again
        settings.pop(key, None)
    for key, reason in OVERRIDDEN_SETTINGS.items():
        if settings.pop(key, None) is not None:
            draft.left_out.append(f"the setting {key} ({reason})")
    scripts = _redirect_hooks(settings, folder)
    draft.add_settings(settings)
    for name in sorted({*COPIED, *scripts} - NEVER_COPIED - (UNDERSTOOD - set(COPIED))):
        if (folder / name).exists():
            draft.other_config |= tree(folder / name, name)

    # The default folder keeps its user-scope MCP servers beside it; any other, inside.
    beside = folder.name == ".claude" and not (folder / ".claude.json").exists()
    state, state_place = _read((folder.parent if beside else folder) / ".claude.json")
    draft.mcp_servers |= conceal(state.get("mcpServers") or {}, state_place / "mcpServers", sources.secrets)

    imported = " ".join(item.text for item in (*draft.texts.values(), *draft.rules.values()))
    taken = UNDERSTOOD | (scripts - NEVER_COPIED)
    if rest := sorted(path.name for path in folder.iterdir() if path.name not in taken and path.name not in imported):
        draft.left_out.append(f"{listing(rest, most=40)} (credentials, history, memory and other state)")


def markdown_files(folder: Path) -> dict[str, Path]:
    """The Markdown files below a folder, by their path without the suffix, through links too."""
    found: dict[str, Path] = {}
    for path in sorted(folder.iterdir()) if folder.is_dir() else ():
        if path.is_dir() and not folder.resolve().is_relative_to(path.resolve()):
            found |= {f"{path.name}/{name}": inner for name, inner in markdown_files(path).items()}
        elif path.suffix == ".md" and path.is_file():
            found[path.stem] = path
    return found


def _read(path: Path) -> tuple[dict[str, Any], Place]:
    data, place = read_document(path, 256 * MB) if path.exists() else ({}, Place(path))
    if not isinstance(data, dict):
        raise place.error("expected a JSON object. Repair the file.")
    return data, place


def _redirect_hooks(settings: dict[str, Any], folder: Path) -> set[str]:
    """Point hooks at the run's copy of the folder, and return the entries of it that they mention."""
    if "hooks" not in settings:
        return set()
    spellings = [str(folder)]
    if folder.is_relative_to(Path.home()):
        spellings += [f"{home}/{folder.relative_to(Path.home())}" for home in ("~", "$HOME", "${HOME}")]
    hooks = json.dumps(settings["hooks"], ensure_ascii=False)
    hooks = re.sub(f"(?:{'|'.join(map(re.escape, spellings))})/", f"{CONFIG_FOLDER}/", hooks)
    settings["hooks"] = json.loads(hooks)
    return set(re.findall(rf"{CONFIG_FOLDER}/([\w.-]*\w)", hooks))


def enabled_plugins(folder: Path) -> dict[str, Path | None]:
    """Where each plugin that the folder's settings enable is installed, if it is."""
    enabled = _read(folder / "settings.json")[0].get("enabledPlugins") or {}
    installed = _read(folder / "plugins/installed_plugins.json")[0].get("plugins", {})
    found = {}
    for name in (name for name, is_on in enabled.items() if is_on and not name.endswith("@builtin")):
        installs = installed.get(name, [])
        paths = [Path(one.get("installPath", "")) for one in (installs if isinstance(installs, list) else [installs])]
        found[name] = next((path for path in paths if path.is_absolute() and path.is_dir()), None)
    return found
