"""The plugins that a config folder enables, frozen with the records through which Claude Code finds them."""

import json
import os
from collections import defaultdict
from pathlib import Path
from typing import Any

from bench.content.files import CONFIG_FOLDER, BlobStore, Tree, is_under
from bench.content.yaml_reader import read_claude_json
from bench.experiment.loading.sources import Sources
from bench.experiment.loading.variants.builder import Installation, VariantBuilder
from bench.experiment.loading.variants.config_files import frozen_copy
from bench.experiment.secrets.patterns import SECRET_VALUE
from bench.text import listing, short_path, slug

CATALOGUE = ".claude-plugin/marketplace.json"


def install_folders(folder: Path, enabled: Any) -> dict[str, Path | None]:
    """Find where each plugin that `enabled` switches on is installed, if it is."""
    installed = read_claude_json(folder / "plugins/installed_plugins.json").get("plugins", {})
    if not isinstance(enabled, dict):
        return {}
    folders = {}
    for plugin_id, is_on in enabled.items():
        if not is_on or _is_built_in(plugin_id):
            continue
        records = installed.get(plugin_id, [])
        if not isinstance(records, list):
            records = [records]
        records.sort(key=lambda record: record.get("scope", "user") != "user")  # the user's own install first
        paths = (_existing(record.get("installPath", ""), folder) for record in records)
        folders[plugin_id] = next(filter(None, paths), None)
    return folders


def _is_built_in(plugin_id: str) -> bool:
    return plugin_id.endswith(("@builtin", "@skills-dir"))


def _existing(recorded: str, folder: Path) -> Path | None:
    """Find a recorded folder. A copied config folder records the original's paths, but has its own plugins."""
    _, is_in_plugins, inner = recorded.partition("/plugins/")
    paths = [folder / "plugins" / inner, Path(recorded)] if is_in_plugins else [Path(recorded)]
    return next((path for path in paths if path.is_absolute() and path.is_dir()), None)


def add_enabled_plugins(builder: VariantBuilder, folder: Path, enabled: Any, sources: Sources) -> None:
    if not isinstance(enabled, dict):
        return
    switches = {name: is_on for name, is_on in enabled.items() if _is_built_in(name)}
    if switches:
        builder.add_settings({"enabledPlugins": switches})
    marketplaces = read_claude_json(folder / "plugins/known_marketplaces.json")
    paths = install_folders(folder, enabled)
    missing = [plugin_id for plugin_id, path in paths.items() if path is None]
    if missing:
        settings = short_path(folder / "settings.json")
        builder.notes.append(f"{settings} enables plugins that aren't installed: {listing(missing, 50)}")
    for plugin_id, path in paths.items():
        if path is None:
            continue
        name = slug(plugin_id.partition("@")[0])
        if name in builder.installed:
            name = slug(plugin_id)
        delivered_as = f"plugins/{name}"
        from_marketplace = _installation(plugin_id, path, marketplaces, folder)
        if from_marketplace:
            installation, path = from_marketplace
            builder.installed[name] = installation
            delivered_as = f"config/{installation.folder}"
        tree = frozen_copy(path, "plugin", builder, sources)
        builder.plugins[name] = {inner.removeprefix("plugin/"): file for inner, file in tree.items()}
        builder.optional.add(f"plugins/{name}")
        builder.origins[delivered_as] = path


def _installation(
    plugin_id: str, path: Path, marketplaces: dict[str, Any], folder: Path
) -> tuple[Installation, Path] | None:
    """Look up a plugin in its marketplace, whose entry may define all of it. Also returns where its files are."""
    name, _, marketplace = plugin_id.partition("@")
    record = marketplaces.get(marketplace, {})
    location = _existing(record.get("installLocation", ""), folder)
    if location is None or slug(marketplace) != marketplace:
        return None
    catalogue = read_claude_json(location / CATALOGUE)
    entry = next((plugin for plugin in catalogue.pop("plugins", []) if plugin.get("name") == name), None)
    if entry is None or SECRET_VALUE.search(json.dumps([entry, record])):
        return None
    source = record.get("source", {})
    target = f"plugins/cache/{marketplace}/{slug(name)}/{slug(path.name)}"
    if source.get("source") == "directory":
        source = {"source": "directory", "path": f"{CONFIG_FOLDER}/plugins/marketplaces/{marketplace}"}
        inner = entry.get("source")
        if isinstance(inner, str) and not is_under(os.path.normpath(inner), ".."):  # it is read from there
            target = os.path.normpath(f"plugins/marketplaces/{marketplace}/{inner}")
            path = Path(os.path.normpath(location / inner))
    return Installation(plugin_id, target, source, catalogue, entry), path


def lay_out_installed(builder: VariantBuilder, contents: BlobStore) -> Tree:
    """Move the installed plugins from `builder.plugins` to their places in the config folder, and enable them."""
    tree: Tree = {}
    installed: dict[str, Any] = {}
    known: dict[str, Any] = {}
    catalogues: dict[str, Any] = defaultdict(lambda: {"plugins": []})
    for name, plugin in builder.installed.items():
        if name not in builder.plugins or f"plugins/{name}" not in builder.optional:  # removed, or replaced
            continue
        tree |= {f"{plugin.folder}/{path}": file for path, file in builder.plugins.pop(name).items()}
        marketplace = plugin.id.partition("@")[2]
        location = f"plugins/marketplaces/{marketplace}"
        installed[plugin.id] = [{"scope": "user", "installPath": f"{CONFIG_FOLDER}/{plugin.folder}"}]
        known[marketplace] = {
            "source": plugin.source,
            "installLocation": f"{CONFIG_FOLDER}/{location}",
            "lastUpdated": "2025-01-01T00:00:00.000Z",  # required, and the real one would change the fingerprint
        }
        catalogues[f"{location}/{CATALOGUE}"] |= plugin.catalogue
        catalogues[f"{location}/{CATALOGUE}"]["plugins"].append(plugin.entry)
    if not installed:
        return {}
    builder.settings = builder.settings | {
        "enabledPlugins": dict.fromkeys(installed, True) | builder.settings.get("enabledPlugins", {})
    }
    records = {
        "plugins/installed_plugins.json": {"version": 2, "plugins": installed},
        "plugins/known_marketplaces.json": known,
        **catalogues,
    }
    return tree | {path: contents.add_text(json.dumps(record)) for path, record in records.items()}
